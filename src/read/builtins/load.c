// Reading other files: configurations and checkpoints.
#include "base/file.h"
#include "io/formats.h"
#include "io/gguf.h"
#include "io/unicode.h"
#include "read/builtins/builtin.h"
#include "read/files.h"
#include "read/inputs.h"

#define FILE_STEPS 10000 // what opening one costs

static const char *path_argument(const Call *call) {
  spend(call->in, FILE_STEPS);
  return graph_file_path(call->in, call->in->path, string_argument(call, 0));
}

const Source *source_argument(const Call *call) {
  const char *path = path_argument(call);
  return source_decode(call->in->cx, path, file_read(call->in->cx, path, call->in->g->here));
}

static Value read_string_or_dict(void *argument, const Json *json) {
  Interpreter *in = argument;
  if (json->kind == JSON_STRING) return string_value(json->string);
  Dict *dict = dict_new(in);
  for (size_t i = 0; i < json->count; i++)
    dict_put(in, dict, string_value(json->items[i].key), plain_from_json(in, &json->items[i]));
  return object_value(&dict->base);
}

Value plain_from_json(Interpreter *in, const Json *json) {
  return value_from_json(in->cx, json, read_string_or_dict, in);
}

static Value builtin_load_json(Call *call) {
  return plain_from_json(call->in, json_parse(call->in->cx, source_argument(call)));
}

// A tensor of a file is an input, once whatever the number of loads. It has the tensor's name, or if that is
// taken, "FILE:NAME".
static Value tensor_input(const Call *call, const char *name, Tensor tensor) {
  Interpreter *in = call->in;
  const char *full_name = format_string(in->cx, "%s:%s", call->args[0].string, name);
  Node *node = map_get_name(&in->loaded_tensors, full_name);
  if (!node) {
    if (map_get_name(&in->input_names, name)) name = full_name;
    InputSource source = {.kind = FROM_TENSOR, .tensor = tensor, .only_if_used = true};
    node = graph_input(in->g, name, tensor.dtype, tensor.shape, source);
    claim_name(in, &in->input_names, "input", name);
    map_put_name(in->cx, &in->loaded_tensors, full_name, node);
  }
  return array_value(in->cx, node);
}

typedef struct {
  TensorFile tensors;
  GgufFile gguf;
} LoadedFile;

// Unpacked tensors do not count against the limit on building, so a file is only read once.
static LoadedFile *load_once(Interpreter *in, const char *path, bool is_gguf) {
  FileCache *shared = in->options.files;
  Context *cx = shared ? shared->cx : in->cx;
  Map *files = shared ? &shared->by_path : &in->loaded_files;
  const char *key = format_string(in->cx, "%d%s", is_gguf, path);
  LoadedFile *file = map_get_name(files, key);
  if (file) return file;
  size_t limit = in->cx->limit, before = in->cx->allocated;
  in->cx->limit = 0;
  cx->access = in->cx->access;
  file = NEW(cx, LoadedFile);
  if (is_gguf)
    file->gguf = gguf_read(cx, format_string(cx, "%s", path), in->g->here);
  else
    file->tensors = tensors_read(cx, format_string(cx, "%s", path), in->g->here);
  in->cx->limit = limit + (in->cx->allocated - before);
  map_put_name(cx, files, key, file);
  return file;
}

static const char *file_stem(Context *cx, const char *path) {
  const char *name = path_base_name(path);
  return copy_string(cx, name, path_extension(path) - name);
}

// A tensor that cannot be read is only an error where it is used: its type's name says why.
static Value placeholder(Context *cx, const char *type_name) {
  Object *object = NEW(cx, Object);
  object->type_name = type_name;
  return object_value(object);
}

static Value loaded_value(const Call *call, const NamedTensor *array) {
  Context *cx = call->in->cx;
  if (!array->unreadable) return tensor_input(call, array->name, array->tensor);
  return placeholder(cx, format_string(cx, "the unreadable '%s' (%s)", array->name, array->unreadable));
}

static Value metadata_of(Interpreter *in, const char *path) {
  Bytes bytes = path_is_folder(path) ? (Bytes){0} : file_read(in->cx, path, in->g->here);
  if (!safetensors_recognise(bytes))
    fail_here(in, "return_metadata needs one .safetensors file, which '%s' is not", path);
  const Json *metadata = safetensors_metadata(in->cx, path_loc(in->cx, path), bytes);
  return metadata ? plain_from_json(in, metadata) : object_value(&dict_new(in)->base);
}

static Value mlx_load(Call *call) {
  Interpreter *in = call->in;
  const char *path = path_argument(call);
  TensorFile *file = &load_once(in, path, false)->tensors;
  Value metadata = is_true(in, call->args[2]) ? metadata_of(in, path) : none_value();
  if (file->is_single) return tensor_input(call, file_stem(in->cx, path), file->tensors.items[0].tensor);
  Dict *dict = dict_new(in);
  FOR_EACH (named, &file->tensors) dict_put(in, dict, string_value(named->name), loaded_value(call, named));
  return metadata.kind == VALUE_NONE ? object_value(&dict->base)
                                     : pair_value(in, object_value(&dict->base), metadata);
}

static Value gguf_value(const Call *call, const GgufTensor *tensor, DType dtype) {
  Interpreter *in = call->in;
  if (tensor->kind == GGUF_UNSUPPORTED)
    return placeholder(in->cx, format_string(in->cx, "'%s', a tensor of the unsupported ggml type %s",
                                             tensor->name, tensor->type));
  Value stored = tensor_input(call, tensor->name, tensor->stored);
  if (tensor->kind == GGUF_QUANTIZED)
    return call_op_named(in, "ext.ggml_dequantize",
                         POSITIONAL(stored, string_value(tensor->type), dtype_value(dtype)));
  return dtype_is_float(tensor->stored.dtype) ? array_as_type(in, stored, dtype) : stored;
}

static Value ext_load_gguf(Call *call) {
  Interpreter *in = call->in;
  const char *path = path_argument(call);
  DType dtype = call->given[1] ? dtype_from_value(in->cx, (Given){call->args[1], in->g->here}) : DT_FLOAT32;
  if (!dtype_is_float(dtype)) fail_here(in, "ext.load_gguf() takes a float type, not %s", dtype_name(dtype));
  GgufFile file = load_once(in, path, true)->gguf;
  Dict *tensors = dict_new(in);
  FOR_EACH (tensor, &file.tensors)
    dict_put(in, tensors, string_value(tensor->name), gguf_value(call, tensor, dtype));
  return pair_value(in, object_value(&tensors->base), plain_from_json(in, &file.metadata));
}

const Builtin load_builtins[] = {
    {"ext.load_gguf", ext_load_gguf, TAKES(1, "path", "dtype")},
    {"load_json", builtin_load_json, TAKES(1, "path")},
    {"mx.load", mlx_load, TAKES(1, "file", "format", "return_metadata", "stream")},
    {0},
};
