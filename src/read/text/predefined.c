// The predefined names that are written in C: builtins, and mx, nn, ext and math. A member has a dotted name,
// and a module is any start of one. Values are made when first used, as most graphs use few.
#include <math.h>
#include <string.h>

#include "read/builtins/builtin.h"
#include "read/text/modules.h"

static const Builtin *const tables[] = {python_builtins,   number_builtins,   graph_builtins,
                                        math_builtins,     mlx_builtins,      gradient_builtins,
                                        load_builtins,     import_builtins,   object_builtins,
                                        iterator_builtins, transform_builtins};

#define SEARCH_STEPS 200 // what a pass over all the names costs

#define REAL(number)                                                                                         \
  { .kind = VALUE_FLOAT, .real = (number) }
static const struct {
  const char *name;
  Value value;
} constants[] = {
    {"math.pi", REAL(M_PI)},
    {"math.e", REAL(M_E)},
    {"math.tau", REAL(2 * M_PI)},
    {"math.inf", REAL(INFINITY)},
    {"math.nan", REAL(NAN)},
    {"mx.pi", REAL(M_PI)},
    {"mx.e", REAL(M_E)},
    {"mx.euler_gamma", REAL(0.5772156649015329)},
    {"mx.inf", REAL(INFINITY)},
    {"mx.nan", REAL(NAN)},
    {"mx.newaxis", {.kind = VALUE_NONE}},
    {"mx.bool_", {.kind = VALUE_DTYPE, .dtype = DT_BOOL}},
    {"NotImplemented", {.kind = VALUE_OBJECT, .object = (Object *)&NOT_IMPLEMENTED}},
    {"Ellipsis", {.kind = VALUE_ELLIPSIS}},
};

static const char *after_prefix(const char *name, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(name, prefix, length) ? NULL : name + length;
}

// The table of ops leaves out "mx.".
static bool is_outside_mx(const char *op) { return after_prefix(op, "nn.") || after_prefix(op, "ext."); }

static const Op *find_op(const char *name) {
  const char *in_mx = after_prefix(name, "mx.");
  if (in_mx) return is_outside_mx(in_mx) ? NULL : op_find(in_mx);
  return is_outside_mx(name) ? op_find(name) : NULL;
}

static void list_names(Interpreter *in) {
  if (in->predefined_names.count) return;
  for (size_t i = 0; i < COUNT_OF(tables); i++)
    for (const Builtin *row = tables[i]; row->name; row++) PUSH(in->cx, &in->predefined_names, row->name);
  for (size_t i = 0; i < COUNT_OF(constants); i++) PUSH(in->cx, &in->predefined_names, constants[i].name);
  for (DType dtype = 0; dtype < DT_COUNT; dtype++)
    PUSH(in->cx, &in->predefined_names, format_string(in->cx, "mx.%s", dtype_name(dtype)));
  for (size_t i = 0; op_at(i); i++) {
    const char *name = op_name(op_at(i));
    PUSH(in->cx, &in->predefined_names, is_outside_mx(name) ? name : format_string(in->cx, "mx.%s", name));
  }
}

bool is_predefined_module(Interpreter *in, const char *name) {
  list_names(in);
  FOR_EACH (known, &in->predefined_names) {
    const char *rest = after_prefix(*known, name);
    if (rest && *rest == '.') return true;
  }
  return false;
}

bool find_predefined_function(const char *name, Function *function) {
  const Builtin *builtin = NULL;
  for (size_t i = 0; !builtin && i < COUNT_OF(tables); i++) builtin = builtin_find(tables[i], name);
  const Op *op = builtin ? NULL : find_op(name);
  if (builtin || op)
    *function = builtin ? builtin_function(builtin, none_value()) : op_function(op, none_value());
  return builtin || op;
}

static bool make_predefined(Interpreter *in, const char *name, Value *value) {
  const Type *type = type_constructed_by(name);
  Function function;
  if (type || find_predefined_function(name, &function)) {
    *value = type ? object_value(&native_class(in, type)->base) : function_value(in, function);
    return true;
  }
  for (size_t i = 0; i < COUNT_OF(constants); i++) {
    *value = constants[i].value;
    if (!strcmp(constants[i].name, name)) return true;
  }
  const char *in_mx = after_prefix(name, "mx.");
  *value = string_value(in_mx);
  if (in_mx && is_dtype_category(in_mx)) return true;
  value->kind = VALUE_DTYPE;
  if (in_mx && dtype_parse(in_mx, &value->dtype)) return true;
  if (!is_predefined_module(in, name)) return false;
  *value = object_value(&predefined_module(in, name)->base);
  return true;
}

const Value *find_predefined(Interpreter *in, const char *name) {
  static Value absent;
  Value *known = map_get_name(&in->predefined, name), value;
  if (!known) {
    spend(in, SEARCH_STEPS);
    known = make_predefined(in, name, &value) ? COPY_ARRAY(in->cx, &value, 1) : &absent;
    map_put_name(in->cx, &in->predefined, name, known);
  }
  return known == &absent ? NULL : known;
}

Value predefined_members(Interpreter *in, const char *prefix) {
  Value names = empty_list(in);
  list_names(in);
  spend(in, SEARCH_STEPS);
  FOR_EACH (known, &in->predefined_names) {
    const char *rest = after_prefix(*known, prefix);
    if (rest && *rest != '_')
      PUSH(in->cx, names.list, string_value(copy_string(in->cx, rest, strcspn(rest, "."))));
  }
  return names;
}

void suggest_predefined(Interpreter *in, Suggestion *nearest, const char *prefix) {
  const ValueList *names = predefined_members(in, prefix).list;
  FOR_EACH (name, names) suggestion_offer(nearest, name->string);
}

const char *predefined_namesake(Interpreter *in, const char *name) {
  list_names(in);
  const char *found = NULL;
  FOR_EACH (known, &in->predefined_names) {
    const char *dot = strrchr(*known, '.');
    if (dot && !strcmp(dot + 1, name)) found = *known;
  }
  return found;
}
