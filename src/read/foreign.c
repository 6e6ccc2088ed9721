#include "read/foreign.h"

#include "io/formats.h"
#include "io/gguf.h"
#include "io/protobuf.h"

enum { ZIP_NAME_AT = 30, MOST_SEARCHED_BYTES = 512 };

static bool has_at(Bytes bytes, size_t offset, const char *magic) {
  return bytes.size > offset && bytes_start_with((Bytes){bytes.bytes + offset, bytes.size - offset}, magic);
}

static bool has_early(Bytes bytes, const char *word) {
  return memmem(bytes.bytes, bytes.size < MOST_SEARCHED_BYTES ? bytes.size : MOST_SEARCHED_BYTES, word,
                strlen(word));
}

// A zip archive whose members lie in a folder, or a bare pickle.
static bool is_pytorch(Bytes bytes) {
  if (has_at(bytes, 0, "\x80\x02") || has_at(bytes, 0, "\x80\x04")) return !safetensors_recognise(bytes);
  static const char *const members[] = {"/data.pkl",       "/data/",   "/code/",
                                        "/archive_format", "/models/", "/.data/"};
  for (size_t i = 0; has_at(bytes, 0, "PK\3\4") && i < COUNT_OF(members); i++)
    if (has_early(bytes, members[i]) && !has_early(bytes, "\x93NUMPY")) return true;
  return false;
}

// A SavedModel has its version, 1, and then its graphs. A frozen graph starts with a node, and that with its
// name and operator.
static bool is_tensorflow_protobuf(Bytes bytes) {
  if (has_at(bytes, 0, "\x08\x01\x12") && has_early(bytes, "serve")) return true;
  Message graph = {.rest = bytes};
  if (!has_at(bytes, 0, "\n") || !message_try_next(&graph)) return false;
  Message node = {.rest = graph.bytes};
  return has_at(node.rest, 0, "\n") && message_try_next(&node) && has_at(node.rest, 0, "\x12");
}

static const char *advice_on(const char *path, Bytes bytes) {
  bool is_keras = has_at(bytes, 0, "\x89HDF") ||
                  (has_at(bytes, 0, "PK\3\4") && has_at(bytes, ZIP_NAME_AT, "metadata.json"));
  if (gguf_recognise(bytes))
    return "this is a GGUF file, which holds weights but no graph; load it with ext.load_gguf in a text graph, as "
           "examples/llama.mlxg does with --set model=FILE";
  if (is_pytorch(bytes))
    return "this is a PyTorch file, which is never read; export the model with torch.onnx.export, as examples/export_torch.py does";
  if (is_keras)
    return "this is a Keras or HDF5 file; export the model with model.export(PATH, format=\"onnx\")";
  if (has_at(bytes, 4, "TFL3"))
    return "this is a TensorFlow Lite model; convert it with python -m tf2onnx.convert --tflite";
  if (has_at(bytes, 4, "ORTM"))
    return "this is onnxruntime's own format; give the .onnx file that it was made from";
  if (is_tensorflow_protobuf(bytes) || !strcmp(path_base_name(path), "saved_model.pb"))
    return "this is a TensorFlow model; convert it with python -m tf2onnx.convert";
  return NULL;
}

void refuse_foreign_model(Context *cx, const char *path, Bytes bytes) {
  const char *advice = advice_on(path, bytes);
  if (advice) fail(cx, path_loc(cx, path), "%s", advice);
}
