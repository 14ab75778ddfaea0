/* The tokens of .ang. A line break ends a statement, unless the statement plainly goes on. */
%option reentrant noyywrap nodefault nounput noinput never-interactive 8bit batch
%option noyyalloc noyyrealloc noyyfree prefix="ang_" extra-type="struct scan *"

%{
#include <errno.h>
#include <string.h>

#include "frontend/ang/syntax.h"
#include "parser.h"

#define YY_DECL static int next_token(struct syntax **value, yyscan_t yyscanner)
#define YY_USER_ACTION advance(yyextra, (size_t)yyleng);
#define YY_FATAL_ERROR(message) ((void)yy_fatal_error, arena_exhausted(yyget_extra(yyscanner)->r->arena))

enum { LONGEST_TOKEN = 255 };

static void advance(struct scan *scan, size_t length)
{
    scan->token = scan->next;
    for (; length--; scan->rest++) {
        scan->next.column += (*scan->rest & 0xc0) != 0x80;
        if (*scan->rest == '\n') {
            scan->next.line++;
            scan->next.column = 1;
            scan->next.line_text = scan->rest + 1;
        }
    }
}

static int refuse(struct scan *scan, const char *reason, const char *text)
{
    diag_error(scan->r->diag, &scan->token, "%s%.40s", reason, text);
    scan->recovering = true;
    return TOKEN_ANG_error;
}

static int word(struct scan *scan, struct syntax **value, const char *text, int token)
{
    if (strlen(text) > LONGEST_TOKEN)
        return refuse(scan, "a name is longer than the limit of 255 letters: ", text);
    *value = syntax_new(scan, SYNTAX_NAME, scan->token);
    (*value)->text = arena_strdup(scan->r->arena, text);
    return token;
}

static int number(struct scan *scan, struct syntax **value, const char *text)
{
    bool whole = !text[strspn(text, "0123456789_")];
    struct syntax *s = *value = syntax_new(scan, whole ? SYNTAX_INTEGER : SYNTAX_NUMBER, scan->token);
    if (!parse_number(text, &s->number) || (whole && !number_to_integer(s->number, &s->integer)))
        return refuse(scan, "not a number, or too large an integer: ", text);
    return TOKEN_NUMBER;
}

static int string(struct scan *scan, struct syntax **value, const char *text)
{
    if (strlen(text) > MAX_NAME_BYTES)
        return refuse(scan, "a string is longer than the limit of 1024 bytes: ", text);
    char *plain = arena_strdup(scan->r->arena, text), *out = plain;
    for (const char *c = text + 1; c[1]; c++) {
        c += *c == '\\' && strchr("\\\"'", c[1]);
        *out++ = *c;
    }
    *out = '\0';
    *value = syntax_new(scan, SYNTAX_STRING, scan->token);
    (*value)->text = plain;
    return TOKEN_STRING;
}

static bool ends_operand(int token)
{
    return token == TOKEN_NAME || token == TOKEN_INPUT || token == TOKEN_OUTPUT ||
           token == TOKEN_PARAM || token == TOKEN_MEMBER || token == TOKEN_NUMBER ||
           token == TOKEN_STRING || token == TOKEN_TRUE || token == TOKEN_FALSE ||
           token == TOKEN_NONE || token == ')' || token == ']';
}

static bool line_ends_statement(struct scan *scan)
{
    const char *next = scan->rest;
    if (scan->recovering) {
        if (scan->next.column > scan->statement_column && scan->brackets)
            return false;
        return *next != ')' && *next != ']';
    }
    bool is_else = strncmp(next, "else", 4) == 0 && strchr(" \t\n{#", next[4]);
    if (scan->brackets || is_else || (*next && strchr("+-*/@?{", *next)))
        return false;
    return ends_operand(scan->previous) || scan->previous == '}' || scan->previous == TOKEN_RETURN;
}
%}

%s AFTER_OPERAND

word     [A-Za-z_][A-Za-z0-9_]*
digits   [0-9][0-9_]*
exponent [eE][+-]?[0-9]+
keyword  fn|for|in|if|else|return|and|or|not

%%

[ \t\f]+|#[^\n]*            ;
\n([ \t\f\n]|#[^\n]*)*      { if (line_ends_statement(yyextra)) return TOKEN_END_OF_LINE; }
";"                         return TOKEN_END_OF_LINE;

{keyword}/"."[A-Za-z_]      return word(yyextra, value, yytext, TOKEN_NAME);
fn                          return TOKEN_FN;
for                         return TOKEN_FOR;
in                          return TOKEN_IN;
if                          return TOKEN_IF;
else                        return TOKEN_ELSE;
return                      return TOKEN_RETURN;
and                         return TOKEN_AND;
or                          return TOKEN_OR;
not                         return TOKEN_NOT;
true|True                   return TOKEN_TRUE;
false|False                 return TOKEN_FALSE;
none|None                   return TOKEN_NONE;
input                       return word(yyextra, value, yytext, TOKEN_INPUT);
output                      return word(yyextra, value, yytext, TOKEN_OUTPUT);
param                       return word(yyextra, value, yytext, TOKEN_PARAM);
{word}                      return word(yyextra, value, yytext, TOKEN_NAME);
<AFTER_OPERAND>"."[A-Za-z0-9_]+ return word(yyextra, value, yytext + 1, TOKEN_MEMBER);

{digits}("."{digits})?{exponent}? |
{digits}"."{exponent}       |
<INITIAL>"."{digits}{exponent}?   return number(yyextra, value, yytext);
{digits}"."/[^.0-9]         return number(yyextra, value, yytext);

\"([^"\\\n]|\\.)*\"         |
'([^'\\\n]|\\.)*'           return string(yyextra, value, yytext);
["'][^"'\n]*                return refuse(yyextra, "this string has no closing quote", "");

".."                        return TOKEN_RANGE;
"//"                        return TOKEN_FLOOR_DIVIDE;
"**"                        return TOKEN_POWER;
"??"                        return TOKEN_DEFAULT;
"=="                        return TOKEN_EQUAL;
"!="                        return TOKEN_UNEQUAL;
"<="                        return TOKEN_AT_MOST;
">="                        return TOKEN_AT_LEAST;
"+="                        return TOKEN_ADD_TO;
"-="                        return TOKEN_SUBTRACT_FROM;
"/="                        return TOKEN_DIVIDE_BY;
"*="                        return TOKEN_MULTIPLY_BY;
[(\[]                       { yyextra->brackets++; return yytext[0]; }
[)\]]                       { yyextra->brackets -= yyextra->brackets > 0; return yytext[0]; }
[{}]                        { yyextra->brackets = 0; return yytext[0]; }
[-+*/%@<>=,:]               return yytext[0];

[\xc0-\xff][\x80-\xbf]*|.   return refuse(yyextra, "unexpected character: ", yytext);

%%

/* The scanner's few allocations end with the arena. Its buffer is given whole, so only the
 * stack of buffers could grow, and that holds one. */
void *yyalloc(yy_size_t size, yyscan_t scanner)
{
    return arena_array(yyget_extra(scanner)->r->arena, 1, size);
}

void *yyrealloc(void *memory, yy_size_t size, yyscan_t scanner)
{
    (void)memory, (void)size, (void)scanner;
    return NULL;
}

void yyfree(void *memory, yyscan_t scanner)
{
    (void)memory, (void)scanner;
}

void scan_begin(struct scan *scan, const char *text)
{
    size_t length = strlen(text);
    char *buffer = memcpy(NEW_ARRAY(scan->r->arena, char, length + 2), text, length);
    scan->rest = text;
    scan->previous = TOKEN_END_OF_LINE;
    if (yylex_init_extra(scan, &scan->scanner) || !yy_scan_buffer(buffer, length + 2, scan->scanner))
        arena_exhausted(scan->r->arena);
}

int scan_token(struct scan *scan, struct syntax **value)
{
    struct yyguts_t *yyg = scan->scanner;
    BEGIN(ends_operand(scan->previous) ? AFTER_OPERAND : INITIAL);
    int token = reader_errors(scan->r) < MAX_ERRORS ? next_token(value, scan->scanner) : 0;
    if (scan->previous == TOKEN_END_OF_LINE || scan->previous == '{')
        scan->statement_column = scan->token.column;
    if (token == TOKEN_END_OF_LINE) {
        scan->brackets = 0;
        scan->recovering = false;
    }
    return scan->previous = token;
}
