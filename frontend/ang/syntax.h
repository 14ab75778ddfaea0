/* The syntax tree of an .ang file, and the state that its scanner and parser share. */
#ifndef FRONTEND_ANG_SYNTAX_H
#define FRONTEND_ANG_SYNTAX_H

#include "frontend/reader.h"

/* The comments say what `a`, `b`, `c` and `items` hold. */
enum syntax_kind {
    SYNTAX_NONE,
    SYNTAX_BOOL,
    SYNTAX_INTEGER,
    SYNTAX_NUMBER,
    SYNTAX_STRING,
    SYNTAX_NAME,
    SYNTAX_LIST,        /* [items] */
    SYNTAX_MEMBER,      /* a.text */
    SYNTAX_INDEX,       /* a[b] */
    SYNTAX_CALL,        /* text(items) */
    SYNTAX_NAMED,       /* text = a, as an argument or a parameter; a parameter may lack a */
    SYNTAX_NEGATE,      /* -a */
    SYNTAX_NOT,         /* not a */
    SYNTAX_BINARY,      /* a operator b */
    SYNTAX_CONDITIONAL, /* b if a else c */

    SYNTAX_BLOCK,     /* { items } */
    SYNTAX_DIRECTIVE, /* text a */
    SYNTAX_ASSIGN,    /* items = a */
    SYNTAX_INPUT,     /* input text: a */
    SYNTAX_OUTPUT,    /* output text = a */
    SYNTAX_PARAM,     /* param text = a; it may lack a */
    SYNTAX_FUNCTION,  /* fn text(items) a */
    SYNTAX_RETURN,    /* return a; it may lack a */
    SYNTAX_IF,        /* if a b else c; it may lack c */
    SYNTAX_FOR,       /* for text in a..b c; without b, a is a list */
};

enum infix {
    INFIX_ADD,
    INFIX_SUBTRACT,
    INFIX_MULTIPLY,
    INFIX_DIVIDE,
    INFIX_FLOOR_DIVIDE,
    INFIX_REMAINDER,
    INFIX_POWER,
    INFIX_MATMUL,
    INFIX_EQUAL,
    INFIX_UNEQUAL,
    INFIX_LESS,
    INFIX_AT_MOST,
    INFIX_GREATER,
    INFIX_AT_LEAST,
    INFIX_IN,
    INFIX_AND,
    INFIX_OR,
    INFIX_DEFAULT,
};

struct syntax {
    enum syntax_kind kind;
    enum infix infix;
    struct loc loc;
    const char *text;
    int64_t integer;
    double number;
    struct syntax *a, *b, *c;
    struct syntax **items;
    size_t count;
};

/* A block of the text's statements; NULL after reporting every syntax error. */
struct syntax *syntax_parse(struct graph_reader *r, const char *file, const char *text);

struct scan {
    struct graph_reader *r;
    void *scanner;
    const char *rest; /* the text after the last token */
    struct loc token, next;
    int previous;         /* the last token's kind */
    int brackets;         /* open ( and [, inside which a line does not end */
    int statement_column; /* where the current statement began */
    bool recovering;      /* from an error, after which brackets may never close */
    struct syntax *program;
};

struct syntax *syntax_new(struct scan *scan, enum syntax_kind kind, struct loc loc);
void scan_begin(struct scan *scan, const char *text);
int scan_token(struct scan *scan, struct syntax **value);

#endif
