// What the text format adds to Python: param, input, state, output and include.
#include <string.h>

#include "base/console.h"
#include "read/builtins/builtin.h"
#include "read/files.h"
#include "read/inputs.h"
#include "read/journal.h"

static bool is_literal(const Expr *expr) {
  if (expr->kind == EXPR_CONSTANT) return true;
  if (expr->kind == EXPR_UNARY) return expr->op != OPERATOR_NOT && is_literal(expr->first);
  if (expr->kind == EXPR_PAIR) return is_literal(expr->first) && is_literal(expr->second);
  if (expr->kind != EXPR_LIST && expr->kind != EXPR_TUPLE && expr->kind != EXPR_DICT) return false;
  for (const Expr *item = expr->first; item; item = item->next)
    if (!is_literal(item)) return false;
  return true;
}

typedef struct {
  Interpreter *in;
  Source source;
  Value value; // at first the text itself
} SettingReader;

static void read_python_literal(void *argument) {
  SettingReader *r = argument;
  Expr *root = parse_embedded_expression(r->in->cx, r->source.text, NULL, (Loc){&r->source, 1, 1}).root;
  if (is_literal(root)) r->value = evaluate_expr(r->in, NULL, root);
}

static void read_json_literal(void *argument) {
  SettingReader *r = argument;
  r->value = plain_from_json(r->in, json_parse(r->in->cx, &r->source));
}

// A JSON or Python literal, else the text itself.
static Value setting_value(Interpreter *in, const char *text) {
  SettingReader reader = {in, {"--set", text, strlen(text)}, string_value(text)};
  Loc here = in->g->here;
  int depth = in->depth;
  bool parsed = attempt(in->cx, read_json_literal, &reader) ||
                (in->cx->error.status == STATUS_BAD_INPUT && attempt(in->cx, read_python_literal, &reader));
  if (!parsed && in->cx->error.status != STATUS_BAD_INPUT) fail_with(in->cx, &in->cx->error);
  in->g->here = here;
  in->depth = depth;
  return reader.value;
}

static Value builtin_param(Call *call) {
  Interpreter *in = call->in;
  const char *name = string_argument(call, 0), *text = NULL;
  for (size_t i = 0; i < in->options.setting_count; i++)
    if (!strcmp(in->options.settings[i].name, name)) text = in->options.settings[i].value;
  if (!text && !call->given[1])
    fail_here(in, "the param '%s' has no default; give it with --set %s=VALUE", name, name);
  Value value = text ? setting_value(in, text) : call->args[1];
  if (!map_get_name(&in->params, name)) {
    map_put_name(in->cx, &in->params, name, (void *)name);
    if (text) graph_files_grant(in, value);
    if (value.kind == VALUE_STRING && value_is_number(call->args[1]))
      console_note(in->cx, "the param '%s' is set to the string %s, though its default is %s", name,
                   value_repr(in, value), value_repr(in, call->args[1]));
    PUSH(in->cx, &in->file->params, (GraphParam){name, value_repr(in, value), value_repr(in, call->args[1])});
  }
  return value;
}

static Value builtin_input(Call *call) {
  Interpreter *in = call->in;
  InputDeclaration input;
  Given *parts[] = {&input.name, &input.dtype,  &input.shape,  &input.data,
                    &input.file, &input.normal, &input.uniform};
  for (size_t i = 0; i < COUNT_OF(parts); i++) *parts[i] = (Given){call->args[i], in->g->here};
  if (object_of(input.data.value, RANGE_TYPE)) input.data.value = list_from(in, input.data.value);
  spend_on_lists(in, input.data.value);
  Node *node = declare_input(in, &input);
  claim_name(in, &in->input_names, "input", node->name);
  return array_value(in->cx, node);
}

static Value builtin_state(Call *call) {
  Interpreter *in = call->in;
  const char *name = string_argument(call, 0);
  if (!*name) fail_here(in, "a state's name is empty");
  Value first = call->args[1];
  if (value_is_number(first) || value_is_sequence(first))
    first = call_op_named(in, "array", POSITIONAL(first));
  if (first.kind != VALUE_ARRAY) fail_type(in, first, "a state's first value", "an array");
  claim_name(in, &in->input_names, "input", name);
  Node *node = first.array->node;
  Value state = array_value(in->cx, graph_input(in->g, name, node->dtype, node->shape,
                                                (InputSource){.kind = FROM_NODE, .initial = node}));
  journal_add(in->cx, in->file->journal,
              (Note){NOTE_STATE, name, POSITIONAL(first), state, .has_effect = true});
  return state;
}

static Value builtin_output(Call *call) {
  declare_output(call->in, string_argument(call, 0), call->args[1]);
  return none_value();
}

static Value builtin_include(Call *call) {
  Interpreter *in = call->in;
  execute_block(in, NULL, parse_file(in->cx, source_argument(call)), NULL);
  return none_value();
}

const Builtin graph_builtins[] = {
    {"include", builtin_include, TAKES(1, "path")},
    {"input", builtin_input,
     TAKES(3, "name", "dtype", "shape", "data", "file", "normal", "uniform", "comment")},
    {"output", builtin_output, TAKES(2, "name", "value")},
    {"param", builtin_param, TAKES(1, "name", "default")},
    {"state", builtin_state, TAKES(2, "name", "first")},
    {0},
};
