// The syntax tree of the text format, and its parser. Lists of expressions and statements are linked by
// `next`.
#pragma once

#include "base/map.h"
#include "ops/value.h"

typedef enum {
  OPERATOR_NONE,
#define OPERATOR(ID, ...) OPERATOR_##ID,
#include "read/text/operators.def"
  OPERATOR_COUNT
} Operator;

typedef enum {
  BINDS_LOOSEST,
  BINDS_OR,
  BINDS_AND,
  BINDS_NOT,
  BINDS_COMPARISON,
  BINDS_BIT_OR,
  BINDS_BIT_XOR,
  BINDS_BIT_AND,
  BINDS_SHIFT,
  BINDS_SUM,
  BINDS_PRODUCT,
  BINDS_SIGN,
  BINDS_POWER,
} Precedence;

typedef struct {
  const char *symbol;
  Precedence precedence;
  const char *array_op; // what it means on arrays, or NULL
  struct {
    const char *plain, *reflected, *in_place;
  } special; // the methods that a class gives it, or NULL
} OperatorInfo;

extern const OperatorInfo operator_info[OPERATOR_COUNT];

// A name of a function, a class or a comprehension.
typedef struct {
  const char *name;
  enum { LOCAL_OWN, LOCAL_NONLOCAL, LOCAL_GLOBAL } kind;
  int slot;
} Local;

typedef struct {
  Map by_name;
  VEC(Local *) locals;
  bool is_class;       // so that the functions inside it see none of its names but __class__
  struct Frame *spare; // the interpreter's: frames that may be used again
} Scope;

typedef enum {
  EXPR_CONSTANT,
  EXPR_NAME,
  EXPR_LACKING,     // the construct `name`, which is an error only if it runs
  EXPR_LIST,        // of the items from `first`
  EXPR_TUPLE,       // the same
  EXPR_DICT,        // of the PAIR and DOUBLE_STARRED items from `first`
  EXPR_SET,         // of the list `first`
  EXPR_SLICE,       // first:second:third, each optional
  EXPR_ATTRIBUTE,   // first.name
  EXPR_SUBSCRIPT,   // first[second]
  EXPR_CALL,        // first(the items from `second`)
  EXPR_UNARY,       // op first
  EXPR_CHAIN,       // `first`, then the LINKs from `second`; flat, so that a long sum needs no recursion
  EXPR_CONDITIONAL, // second if first else third
  EXPR_WALRUS,      // first := second
  EXPR_FUNCTION,    // a def or a lambda
  EXPR_CLASS,
  EXPR_COMPREHENSION, // `first` (a PAIR for a dict) under the FOR and IF clauses from `second`
  EXPR_FSTRING,       // the CONSTANT and FIELD parts from `first`
  // These are only parts of the above.
  EXPR_LINK,           // op first
  EXPR_PAIR,           // first: second
  EXPR_KEYWORD,        // name=first
  EXPR_STARRED,        // *first
  EXPR_DOUBLE_STARRED, // **first
  EXPR_FOR,            // for first in second
  EXPR_IF,             // if first
  EXPR_FIELD,          // {first!conversion:second}
} ExprKind;

typedef struct Expr {
  ExprKind kind;
  union {
    Operator op;
    char conversion;
  };
  Loc at;
  const char *name;
  struct Expr *next;
  union {
    Value constant;
    struct {
      struct Expr *first, *second, *third;
      Scope *scope; // of a comprehension
    };
    struct Definition *definition;
    // Where a name lives, found when it first runs: `hops` frames up, or among the globals.
    struct {
      bool resolved;
      int hops, slot;
      struct Variable *global;
      const Value *predefined; // what it is while that global has no value, once known
    };
  };
} Expr;

typedef enum {
  STMT_EXPRESSION,
  STMT_ASSIGN,    // to each of the targets from `target`
  STMT_AUGMENTED, // target op= value
  STMT_IF,
  STMT_FOR,
  STMT_WHILE,
  STMT_TRY,     // with the EXCEPT statements from `handlers`
  STMT_EXCEPT,  // except value as target, both optional
  STMT_FINALLY, // `body`, then whatever happens `otherwise`
  STMT_WITH,    // with value as target, which is optional
  STMT_RAISE,   // `value`, or without one what is being handled
  STMT_DELETE,
  STMT_IMPORT, // to `target`, or without one `import *`
  STMT_RETURN,
  STMT_BREAK,
  STMT_CONTINUE,
  STMT_ASSERT,
  STMT_PASS,
} StmtKind;

typedef struct {
  const char *module; // a dotted name, or "" in `from . import`
  const char *member; // or NULL
  int level;          // the leading dots
  bool gives_root;    // `import a.b` gives a
  bool is_tried;      // in a `try`, so that a failure cannot wait for a use
} Import;

typedef struct Stmt {
  StmtKind kind;
  Operator op;
  Loc at;
  struct Stmt *next;
  Expr *target, *value, *message;
  struct Stmt *body, *otherwise, *handlers;
  const Import *import;
} Stmt;

typedef struct {
  const char *name;
  Expr *default_value;
  int slot;
} Parameter;

typedef struct {
  const char *name, *text; // never evaluated
} Annotation;

// A function or a class.
typedef struct Definition {
  const char *name;
  Scope scope;
  VEC(Parameter) parameters;
  size_t positional_only, positional; // the counts of parameters before `/` and before `*`
  const Local *rest, *keywords;       // *args and **kwargs, or NULL
  Stmt *body;
  const Expr *lacking; // a construct that keeps the function from being called, or NULL
  Expr *bases;         // of a class, as the arguments of a call
  VEC(Annotation) annotations;
} Definition;

// The source's text ends with a NUL.
Stmt *parse_file(Context *cx, const Source *source);

typedef struct {
  Expr *root;
  VEC(const Expr *) free_names;
} Expression;

// The `expr` of a JSON graph: `text` is written as `spelling`, with JSON's escapes, starting at `at`.
Expression parse_embedded_expression(Context *cx, const char *text, const char *spelling, Loc at);
