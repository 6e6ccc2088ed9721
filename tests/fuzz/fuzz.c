// The libFuzzer targets: one program, which takes the reader from the name that it is run under.
#include <stdlib.h>
#include <string.h>

#include "io/formats.h"
#include "io/gguf.h"
#include "io/onnx_tensor.h"
#include "read/journal.h"
#include "read/mlxfn/mlxfn.h"
#include "read/onnx/onnx.h"

typedef struct {
  Context cx;
  Bytes bytes;
} Run;

static void read_any_graph(Run *run) {
  ReadOptions options = {.keeps_journal = true};
  GraphFile file = read_graph_bytes(&run->cx, "graph", run->bytes.bytes, run->bytes.size, options);
  export_json_graph(&run->cx, &file, "constants", &(TensorList){0});
}

// The sanitizer checks that the data lies within the file.
static void touch(Tensor tensor) {
  const volatile uint8_t *data = tensor.data;
  if (tensor_bytes(tensor)) (void)(data[0] + data[tensor_bytes(tensor) - 1]);
}

static void read_any_tensors(Run *run) {
  TensorFile file = tensors_read_bytes(&run->cx, "tensors", run->bytes);
  FOR_EACH (named, &file.tensors) touch(named->tensor);
}

// Results or a graph.
static void read_json(Run *run) {
  (json_tensors_recognise(run->bytes) ? read_any_tensors : read_any_graph)(run);
}

static void read_gguf(Run *run) {
  GgufFile file = gguf_parse(&run->cx, "gguf", run->bytes);
  FOR_EACH (tensor, &file.tensors)
    if (tensor->kind != GGUF_UNSUPPORTED) touch(tensor->stored);
}

static bool is_json(Bytes bytes) { return bytes.size && strchr("{/", bytes.bytes[0]); }
static bool is_text(Bytes bytes) { return !is_json(bytes) && !is_mlxfn(bytes) && !is_onnx(bytes); }
static bool is_model_or_tensor(Bytes bytes) { return is_onnx(bytes) || onnx_tensor_recognise(bytes); }
static void read_model_or_tensor(Run *run) { (is_onnx(run->bytes) ? read_any_graph : read_any_tensors)(run); }

typedef struct {
  const char *name;
  bool (*recognise)(Bytes bytes);
  void (*read)(Run *run);
} Target;

static const Target targets[] = {
    {"text", is_text, read_any_graph},        {"json", is_json, read_json},
    {"mlxfn", is_mlxfn, read_any_graph},      {"npy", npy_recognise, read_any_tensors},
    {"npz", npz_recognise, read_any_tensors}, {"safetensors", safetensors_recognise, read_any_tensors},
    {"gguf", gguf_recognise, read_gguf},      {"onnx", is_model_or_tensor, read_model_or_tensor},
};

static const Target *target;

int LLVMFuzzerInitialize(int *count, char ***words) {
  (void)count;
  for (size_t i = 0; i < COUNT_OF(targets); i++)
    if (!strcmp(path_base_name(**words), targets[i].name)) target = &targets[i];
  if (!target) abort();
  return 0;
}

static void run_target(void *run) { target->read(run); }

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  Run run = {.bytes = {bytes, size}};
  if (!target->recognise(run.bytes)) return 0;
  attempt(&run.cx, run_target, &run);
  context_release(&run.cx);
  return 0;
}
