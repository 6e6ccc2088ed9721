// mx.import_function: an export or an ONNX model as a function, built anew into the graph at each call.
#include "read/builtins/builtin.h"
#include "read/callers.h"
#include "read/files.h"
#include "read/mlxfn/mlxfn.h"
#include "read/onnx/onnx.h"

typedef struct {
  const char *path;
  const struct Export *export; // one of these two
  const OnnxModel *model;
} Imported;

static void add_argument(Interpreter *in, NamedNodes *arguments, const char *name, Value value) {
  if (value.kind != VALUE_ARRAY) fail_type(in, value, "an imported function's argument", "an array");
  PUSH(in->cx, arguments, (NamedNode){name, value.array->node});
}

// As in MLX, the arrays may also come as one list, one dict, or both.
static NamedNodes named_arguments(Interpreter *in, const Imported *imported, Arguments given) {
  Dict *dict =
      given.positional_count ? object_of(given.positional[given.positional_count - 1], DICT_TYPE) : NULL;
  ValueList positional = {(Value *)given.positional, given.positional_count - (dict != NULL), 0};
  if (positional.count == 1 && value_is_sequence(positional.items[0])) positional = *positional.items[0].list;
  NamedNodes parameters = imported->model ? onnx_parameters(in->cx, imported->model) : (NamedNodes){0},
             arguments = {0};
  if (imported->model && positional.count > parameters.count)
    fail_here(in, "'%s' takes %zu arrays, not %zu", imported->path, parameters.count, positional.count);
  for (size_t i = 0; i < positional.count; i++)
    add_argument(in, &arguments,
                 imported->model ? parameters.items[i].name : format_string(in->cx, "arg%zu", i),
                 positional.items[i]);
  for (size_t i = 0; i < given.keyword_count; i++)
    add_argument(in, &arguments, given.keywords[i], given.keyword_values[i]);
  size_t position = 0;
  for (const DictEntry *entry; dict && (entry = dict_next(in, dict, &position));)
    add_argument(in, &arguments, string_from(in, entry->key, "an argument's name"), entry->value);
  return arguments;
}

static Value call_imported(Interpreter *in, const Function *function, Arguments given) {
  const Imported *imported = function->data;
  NamedNodes arguments = named_arguments(in, imported, given);
  Loc here = in->g->here = user_place(in);
  in->g->caller = COPY_ARRAY(in->cx, &((Caller){here, current_caller(in)}), 1);
  NamedNodes results = imported->model ? onnx_apply(in, imported->model, arguments)
                                       : mlxfn_apply(in, imported->export, arguments);
  in->g->here = here;
  Value list = sequence_value(in->cx, VALUE_LIST, NULL, 0);
  FOR_EACH (result, &results) PUSH(in->cx, list.list, array_value(in->cx, result->node));
  return list;
}

static Value mlx_import_function(Call *call) {
  Interpreter *in = call->in;
  Imported *imported = NEW(in->cx, Imported);
  imported->path = graph_file_path(in, in->path, string_argument(call, 0));
  Bytes bytes = file_read(in->cx, imported->path, in->g->here);
  if (is_mlxfn(bytes))
    imported->export = mlxfn_parse(in->cx, imported->path, bytes);
  else if (is_onnx(bytes))
    imported->model = onnx_parse(in->cx, imported->path, bytes);
  else
    fail_here(in, "'%s' is neither an MLX export nor an ONNX model", imported->path);
  return function_value(
      in, (Function){.name = path_base_name(imported->path), .call = call_imported, .data = imported});
}

const Builtin import_builtins[] = {
    {"mx.import_function", mlx_import_function, TAKES(1, "file")},
    {0},
};
