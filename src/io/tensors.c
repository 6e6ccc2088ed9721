#include "io/tensors.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/map.h"
#include "io/byte_reader.h"
#include "io/formats.h"
#include "io/onnx_tensor.h"
#include "io/unicode.h"

typedef struct {
  const char *extension;
  bool (*recognise)(Bytes bytes);
  TensorList (*read)(Context *cx, Loc file, Bytes bytes);
  void (*write)(Context *cx, Sink *sink, const TensorList *tensors);
} Format;

enum { NPY, NPZ, SAFETENSORS, JSON, ONNX };

static const Format formats[] = {
    [NPY] = {".npy", npy_recognise, npy_read, npy_write},
    [NPZ] = {".npz", npz_recognise, npz_read, npz_write},
    [SAFETENSORS] = {".safetensors", safetensors_recognise, safetensors_read, safetensors_write},
    [JSON] = {".json", json_tensors_recognise, json_tensors_read, json_tensors_write},
    [ONNX] = {".pb", onnx_tensor_recognise, onnx_tensor_read, NULL},
};

static const Format *format_of(Bytes bytes) {
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (formats[i].recognise(bytes)) return &formats[i];
  return NULL;
}

bool tensors_recognise(Bytes bytes) { return format_of(bytes); }

static const char *why_unreadable(Bytes bytes) {
  if (!bytes.size) return "the file is empty";
  if (bytes_start_with(bytes, "GGUF")) return "a GGUF file is read by ext.load_gguf in a text graph";
  if (bytes_start_with(bytes, "<")) return "this is a web page, not arrays; the download may have failed";
  if (bytes.size < 10) return "the file is truncated: it is too short for any header";
  if (bytes_start_with(bytes, "\x80"))
    return "this is a Python pickle, which is never read; save as safetensors";
  return "not a .npy, .npz or .safetensors file, nor results in JSON";
}

static void check_names_differ(Context *cx, Loc file, const TensorList *tensors) {
  Map seen = {0};
  FOR_EACH (array, tensors) {
    if (map_get_name(&seen, array->name)) fail(cx, file, "the name '%s' is repeated", array->name);
    map_put_name(cx, &seen, array->name, array);
  }
}

TensorFile tensors_read_bytes(Context *cx, const char *path, Bytes bytes) {
  Loc file = path_loc(cx, path);
  refuse_lfs_pointer(cx, file, bytes);
  const Format *format = format_of(bytes);
  if (!format && may_be_json(bytes)) format = &formats[JSON];
  if (!format) fail(cx, file, "%s", why_unreadable(bytes));
  TensorFile result = {format->read(cx, file, bytes), format == &formats[NPY], format->extension + 1};
  if (format == &formats[ONNX]) result.is_single = !*result.tensors.items->name;
  check_names_differ(cx, file, &result.tensors);
  return result;
}

typedef VEC(const char *) Names;

// A folder may hold other checkpoints beside the shards that its index lists.
static Names indexed_shards(Context *cx, const char *index_path, Loc at) {
  const Json *index = json_parse(cx, source_decode(cx, index_path, file_read(cx, index_path, at)));
  const Json *places = index->kind == JSON_OBJECT ? json_member(index, "weight_map") : NULL;
  if (!places || places->kind != JSON_OBJECT) fail(cx, index->at, "the index has no \"weight_map\" object");

  Names shards = {0};
  Map seen = {0};
  for (const Json *shard = places->items; shard < places->items + places->count; shard++) {
    if (shard->kind != JSON_STRING || strchr(shard->string, '/'))
      fail(cx, shard->at, "expected the name of a file in this folder");
    if (!map_get_name(&seen, shard->string)) PUSH(cx, &shards, shard->string);
    map_put_name(cx, &seen, shard->string, &seen);
  }
  return shards;
}

static void close_folder(void *resource) {
  DIR **folder = resource;
  if (*folder) closedir(*folder);
  *folder = NULL;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static Names listed_shards(Context *cx, const char *path, Loc at) {
  DIR **folder = NEW(cx, DIR *);
  context_defer(cx, close_folder, folder);
  *folder = opendir(path);
  if (!*folder) fail(cx, at, "cannot open '%s': %s", path, strerror(errno));
  Names shards = {0};
  for (const struct dirent *entry; (entry = readdir(*folder));)
    if (entry->d_name[0] != '.' && path_has_extension(entry->d_name, ".safetensors"))
      PUSH(cx, &shards, copy_string(cx, entry->d_name, strlen(entry->d_name)));
  close_folder(folder);
  if (shards.count) qsort(shards.items, shards.count, sizeof *shards.items, compare_names);
  return shards;
}

static TensorFile read_shards(Context *cx, const char *folder, Loc at) {
  const char *index = format_string(cx, "%s/model.safetensors.index.json", folder);
  Names shards = path_exists(index) ? indexed_shards(cx, index, at) : listed_shards(cx, folder, at);
  if (!shards.count) fail(cx, at, "the folder '%s' has no .safetensors files", folder);
  TensorFile all = {.format = "safetensors"};
  FOR_EACH (name, &shards) {
    const char *path = format_string(cx, "%s/%s", folder, *name);
    TensorFile shard = tensors_read_bytes(cx, path, file_read(cx, path, at));
    FOR_EACH (array, &shard.tensors) PUSH(cx, &all.tensors, *array);
  }
  check_names_differ(cx, path_loc(cx, folder), &all.tensors);
  return all;
}

TensorFile tensors_read(Context *cx, const char *path, Loc at) {
  if (path_is_folder(path)) return read_shards(cx, path, at);
  return tensors_read_bytes(cx, path, file_read(cx, path, at));
}

NamedTensor unreadable_tensor(const char *name, const char *why) {
  static const int64_t no_elements[] = {0};
  return (NamedTensor){.name = name, .tensor = {DT_UINT8, {1, no_elements}, ""}, .unreadable = why};
}

void tensor_check_readable(Context *cx, const NamedTensor *array, const char *path) {
  if (array->unreadable) fail(cx, path_loc(cx, path), "cannot read '%s': %s", array->name, array->unreadable);
}

const NamedTensor *tensors_find(const TensorList *tensors, const char *name) {
  FOR_EACH (array, tensors)
    if (!strcmp(array->name, name)) return array;
  return NULL;
}

static const Format *format_named_by(Context *cx, const char *path) {
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (formats[i].write && path_has_extension(path, formats[i].extension)) return &formats[i];
  fail(cx, NOWHERE, "cannot tell the format of '%s': end it in .safetensors, .npz, .npy or .json", path);
}

void tensors_check_writable(Context *cx, const char *path) {
  format_named_by(cx, path);
  file_check_writable(cx, path);
}

void tensors_write(Context *cx, const char *path, const TensorList *tensors) {
  const Format *format = format_named_by(cx, path);
  Sink *sink = sink_open(cx, path);
  format->write(cx, sink, tensors);
  sink_commit(sink);
}
