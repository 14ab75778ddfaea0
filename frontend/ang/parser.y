/* The grammar of .ang. It only builds the syntax tree. After an error it goes on at the next
 * statement, so that one run reports several. */
%require "3.6"
%expect 0
%define api.prefix {ang_}
%define api.token.prefix {TOKEN_}
%define api.pure full
%define api.value.type {struct syntax *}
%define api.location.type {struct loc}
%define parse.error detailed
%locations
%param {struct scan *scan}

%code requires {
#include "frontend/ang/syntax.h"
#include "support/text_file.h"
}

%code {
#include <string.h>

/* The stack never moves to the heap, which running out of memory would unwind past. */
#define YYINITDEPTH 512
#define YYMAXDEPTH YYINITDEPTH
#define YYLLOC_DEFAULT(current, parts, count) ((current) = YYRHSLOC(parts, (count) ? 1 : 0))

static int ang_lex(struct syntax **value, struct loc *loc, struct scan *scan)
{
    int token = scan_token(scan, value);
    *loc = scan->token;
    return token;
}

static void ang_error(const struct loc *loc, struct scan *scan, const char *message)
{
    static const char prefix[] = "syntax error, ";
    if (strcmp(message, "memory exhausted") == 0)
        message = "nesting is deeper than the parser's limit of 512 open constructs";
    else if (strncmp(message, prefix, sizeof prefix - 1) == 0)
        message += sizeof prefix - 1;
    /* At the top level bison has closed the program by the time that it sees the mistake. */
    if (ends_with(message, "expecting end of file"))
        message = arena_printf(scan->r->arena, "%.*sline", (int)(strlen(message) - strlen("file")),
                               message);
    if (reader_errors(scan->r) < MAX_ERRORS)
        diag_error(scan->r->diag, loc, "%s", message);
    scan->recovering = true;
}

static struct syntax *make(struct scan *scan, enum syntax_kind kind, struct loc loc,
                           struct syntax *a, struct syntax *b, struct syntax *c)
{
    struct syntax *s = syntax_new(scan, kind, loc);
    s->a = a;
    s->b = b;
    s->c = c;
    return s;
}

/* A construct that has a name, and stands at that name's place. */
static struct syntax *named(struct scan *scan, enum syntax_kind kind, const struct syntax *name,
                            struct syntax *a)
{
    struct syntax *s = make(scan, kind, name->loc, a, NULL, NULL);
    s->text = name->text;
    return s;
}

static struct syntax *binary(struct scan *scan, enum infix infix, struct loc loc, struct syntax *a,
                             struct syntax *b)
{
    struct syntax *s = make(scan, SYNTAX_BINARY, loc, a, b, NULL);
    s->infix = infix;
    return s;
}

static struct syntax *append(struct scan *scan, struct syntax *list, struct syntax *item)
{
    if (item)
        PUSH(scan->r->arena, list->items, list->count, item);
    return list;
}

static struct syntax *list_of(struct scan *scan, struct loc loc, struct syntax *first)
{
    return append(scan, syntax_new(scan, SYNTAX_LIST, loc), first);
}

static struct syntax *with_items(struct syntax *s, const struct syntax *list)
{
    s->items = list->items;
    s->count = list->count;
    return s;
}

static struct syntax *assign(struct scan *scan, const struct syntax *names, struct syntax *value)
{
    return with_items(make(scan, SYNTAX_ASSIGN, names->loc, value, NULL, NULL), names);
}

static struct syntax *update(struct scan *scan, enum infix infix, struct loc loc,
                             struct syntax *name, struct syntax *value)
{
    return assign(scan, list_of(scan, name->loc, name), binary(scan, infix, loc, name, value));
}
}

%token NAME "name" MEMBER "'.' and word" NUMBER "number" STRING "string"
%token END_OF_LINE "end of line"
%token FN "`fn`" FOR "`for`" IN "`in`" IF "`if`" ELSE "`else`" RETURN "`return`"
%token AND "`and`" OR "`or`" NOT "`not`" TRUE "`true`" FALSE "`false`" NONE "`none`"
%token INPUT "`input`" OUTPUT "`output`" PARAM "`param`"
%token RANGE "`..`" FLOOR_DIVIDE "`//`" POWER "`**`" DEFAULT "`??`" EQUAL "`==`" UNEQUAL "`!=`"
%token AT_MOST "`<=`" AT_LEAST "`>=`"
%token ADD_TO "`+=`" SUBTRACT_FROM "`-=`" MULTIPLY_BY "`*=`" DIVIDE_BY "`/=`"

%right IF ELSE
%left OR
%left AND
%precedence NOT
%nonassoc EQUAL UNEQUAL '<' '>' AT_MOST AT_LEAST IN
%right DEFAULT
%left '+' '-'
%left '*' '/' FLOOR_DIVIDE '%' '@'
%precedence NEGATE
%right POWER

%%

program: statements                         { scan->program = $1; }

statements:
  statement                                 { $$ = append(scan, syntax_new(scan, SYNTAX_BLOCK, @1), $1); }
| statements END_OF_LINE statement          { $$ = append(scan, $1, $3); }

block: '{' statements '}'                   { $$ = $2; }

statement:
  %empty                                    { $$ = NULL; }
| name STRING                               { $$ = named(scan, SYNTAX_DIRECTIVE, $1, $2); }
| name NUMBER                               { $$ = named(scan, SYNTAX_DIRECTIVE, $1, $2); }
| names '=' expression                      { $$ = assign(scan, $1, $3); }
| name ADD_TO expression                    { $$ = update(scan, INFIX_ADD, @2, $1, $3); }
| name SUBTRACT_FROM expression             { $$ = update(scan, INFIX_SUBTRACT, @2, $1, $3); }
| name MULTIPLY_BY expression               { $$ = update(scan, INFIX_MULTIPLY, @2, $1, $3); }
| name DIVIDE_BY expression                 { $$ = update(scan, INFIX_DIVIDE, @2, $1, $3); }
| INPUT name ':' expression                 { $$ = named(scan, SYNTAX_INPUT, $2, $4); }
| OUTPUT name '=' expression                { $$ = named(scan, SYNTAX_OUTPUT, $2, $4); }
| OUTPUT name                               { $$ = named(scan, SYNTAX_OUTPUT, $2, $2); }
| PARAM name '=' expression                 { $$ = named(scan, SYNTAX_PARAM, $2, $4); }
| PARAM name                                { $$ = named(scan, SYNTAX_PARAM, $2, NULL); }
| FN name '(' parameters ')' block          { $$ = with_items(named(scan, SYNTAX_FUNCTION, $2, $6), $4); }
| RETURN expression                         { $$ = make(scan, SYNTAX_RETURN, @1, $2, NULL, NULL); }
| RETURN                                    { $$ = syntax_new(scan, SYNTAX_RETURN, @1); }
| FOR name IN expression RANGE expression block { $$ = named(scan, SYNTAX_FOR, $2, $4); $$->b = $6; $$->c = $7; }
| FOR name IN expression block              { $$ = named(scan, SYNTAX_FOR, $2, $4); $$->c = $5; }
| branch
| call
| error                                     { $$ = NULL; }
| error block                               { $$ = NULL; }

branch:
  IF expression block                       { $$ = make(scan, SYNTAX_IF, @1, $2, $3, NULL); }
| IF expression block ELSE block            { $$ = make(scan, SYNTAX_IF, @1, $2, $3, $5); }
| IF expression block ELSE branch           { $$ = make(scan, SYNTAX_IF, @1, $2, $3, $5); }

name: NAME | INPUT | OUTPUT | PARAM

names:
  name                                      { $$ = list_of(scan, @1, $1); }
| names ',' name                            { $$ = append(scan, $1, $3); }

parameters:
  %empty                                    { $$ = list_of(scan, @$, NULL); }
| parameter_list
| parameter_list ','

parameter_list:
  parameter                                 { $$ = list_of(scan, @1, $1); }
| parameter_list ',' parameter              { $$ = append(scan, $1, $3); }

parameter:
  name                                      { $$ = named(scan, SYNTAX_NAMED, $1, NULL); }
| name '=' expression                       { $$ = named(scan, SYNTAX_NAMED, $1, $3); }

call: name '(' arguments ')'                { $$ = with_items(named(scan, SYNTAX_CALL, $1, NULL), $3); }

arguments:
  %empty                                    { $$ = list_of(scan, @$, NULL); }
| argument_list
| argument_list ','

argument_list:
  argument                                  { $$ = list_of(scan, @1, $1); }
| argument_list ',' argument                { $$ = append(scan, $1, $3); }

argument:
  expression
| name '=' expression                       { $$ = named(scan, SYNTAX_NAMED, $1, $3); }

elements:
  expression                                { $$ = list_of(scan, @1, $1); }
| elements ',' expression                   { $$ = append(scan, $1, $3); }

expression:
  operand
| expression IF expression ELSE expression  { $$ = make(scan, SYNTAX_CONDITIONAL, @2, $3, $1, $5); }
| expression OR expression                  { $$ = binary(scan, INFIX_OR, @2, $1, $3); }
| expression AND expression                 { $$ = binary(scan, INFIX_AND, @2, $1, $3); }
| NOT expression                            { $$ = make(scan, SYNTAX_NOT, @1, $2, NULL, NULL); }
| expression EQUAL expression               { $$ = binary(scan, INFIX_EQUAL, @2, $1, $3); }
| expression UNEQUAL expression             { $$ = binary(scan, INFIX_UNEQUAL, @2, $1, $3); }
| expression '<' expression                 { $$ = binary(scan, INFIX_LESS, @2, $1, $3); }
| expression AT_MOST expression             { $$ = binary(scan, INFIX_AT_MOST, @2, $1, $3); }
| expression '>' expression                 { $$ = binary(scan, INFIX_GREATER, @2, $1, $3); }
| expression AT_LEAST expression            { $$ = binary(scan, INFIX_AT_LEAST, @2, $1, $3); }
| expression IN expression                  { $$ = binary(scan, INFIX_IN, @2, $1, $3); }
| expression DEFAULT expression             { $$ = binary(scan, INFIX_DEFAULT, @2, $1, $3); }
| expression '+' expression                 { $$ = binary(scan, INFIX_ADD, @2, $1, $3); }
| expression '-' expression                 { $$ = binary(scan, INFIX_SUBTRACT, @2, $1, $3); }
| expression '*' expression                 { $$ = binary(scan, INFIX_MULTIPLY, @2, $1, $3); }
| expression '/' expression                 { $$ = binary(scan, INFIX_DIVIDE, @2, $1, $3); }
| expression FLOOR_DIVIDE expression        { $$ = binary(scan, INFIX_FLOOR_DIVIDE, @2, $1, $3); }
| expression '%' expression                 { $$ = binary(scan, INFIX_REMAINDER, @2, $1, $3); }
| expression '@' expression                 { $$ = binary(scan, INFIX_MATMUL, @2, $1, $3); }
| '-' expression %prec NEGATE               { $$ = make(scan, SYNTAX_NEGATE, @1, $2, NULL, NULL); }
| expression POWER expression               { $$ = binary(scan, INFIX_POWER, @2, $1, $3); }

operand:
  name
| NUMBER
| STRING
| call
| NONE                                      { $$ = syntax_new(scan, SYNTAX_NONE, @1); }
| FALSE                                     { $$ = syntax_new(scan, SYNTAX_BOOL, @1); }
| TRUE                                      { $$ = syntax_new(scan, SYNTAX_BOOL, @1); $$->integer = 1; }
| '[' ']'                                   { $$ = list_of(scan, @1, NULL); }
| '[' elements ']'                          { $$ = $2; $$->loc = @1; }
| '[' elements ',' ']'                      { $$ = $2; $$->loc = @1; }
| '(' expression ')'                        { $$ = $2; }
| '(' elements ',' expression ')'           { $$ = append(scan, $2, $4); $$->loc = @1; }
| '(' elements ',' ')'                      { $$ = $2; $$->loc = @1; }
| operand MEMBER                            { $$ = named(scan, SYNTAX_MEMBER, $2, $1); $$->loc = @1; }
| operand '[' expression ']'                { $$ = make(scan, SYNTAX_INDEX, @1, $1, $3, NULL); }

%%

struct syntax *syntax_new(struct scan *scan, enum syntax_kind kind, struct loc loc)
{
    struct syntax *s = NEW(scan->r->arena, struct syntax);
    s->kind = kind;
    s->loc = loc;
    return s;
}

struct syntax *syntax_parse(struct graph_reader *r, const char *file, const char *text)
{
    struct scan scan = {.r = r, .next = text_place(file, text, text)};
    int errors = reader_errors(r);
    scan.token = scan.next;
    scan_begin(&scan, text);
    return ang_parse(&scan) == 0 && reader_errors(r) == errors ? scan.program : NULL;
}
