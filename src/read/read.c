#include "read/read.h"

#include <string.h>

#include "io/unicode.h"
#include "read/extents.h"
#include "read/inputs.h"
#include "read/journal.h"
#include "read/json_graph.h"
#include "read/mlxfn/mlxfn.h"
#include "read/onnx/onnx.h"

typedef struct {
  Interpreter *in;
  Bytes bytes;
} Reading;

static void read_by_content(void *argument) {
  const Reading *reading = argument;
  Interpreter *in = reading->in;
  if (!reading->bytes.size) fail(in->cx, path_loc(in->cx, in->path), "the file is empty");
  if (is_mlxfn(reading->bytes)) {
    in->file->format = "mlxfn";
    read_mlxfn(in, reading->bytes);
    return;
  }
  if (is_onnx(reading->bytes)) {
    in->file->format = "onnx";
    read_onnx(in, reading->bytes);
    return;
  }
  const Source *source = source_decode(in->cx, in->path, reading->bytes);
  bool is_json = is_json_graph(source);
  in->file->format = is_json ? "json" : "text";
  if (is_json)
    read_json_graph(in, source);
  else
    read_text_graph(in, source);
}

static void check_setting(Context *cx, GraphFile *file, const char *name) {
  if (map_get_name(&file->extents_by_name, name)) return;
  Suggestion nearest = {.wrong = name};
  FOR_EACH (param, &file->params) {
    if (!strcmp(param->name, name)) return;
    suggestion_offer(&nearest, param->name);
  }
  fail(cx, file->graph->here, "--set: the graph has no param '%s'%s", name, suggestion_text(cx, &nearest));
}

static GraphFile *new_file(Context *cx, const char *path, ReadOptions options) {
  GraphFile *file = NEW(cx, GraphFile);
  file->graph = graph_new(cx);
  file->journal = options.keeps_journal ? NEW(cx, Journal) : NULL;
  file->access.graph = path;
  for (size_t i = 0; i < options.path_count; i++) PUSH(cx, &file->access.granted, options.paths[i]);
  for (size_t i = 0; i < options.readable_count; i++) PUSH(cx, &file->access.granted, options.readable[i]);
  return file;
}

static bool try_reading(Reading *reading) {
  Context *cx = reading->in->cx;
  cx->access = &reading->in->file->access;
  bool is_read = attempt(cx, read_by_content, reading);
  cx->access = NULL;
  cx->limit = 0;
  return is_read;
}

GraphFile read_graph_bytes(Context *cx, const char *path, const void *bytes, size_t size,
                           ReadOptions options) {
  GraphFile *file = NULL;
  Reading reading = {.bytes = {bytes, size}};
  bool is_read;
  do {
    const GraphFile *earlier = file;
    file = new_file(cx, path, options);
    if (earlier) extents_carry_over(cx, earlier, file);
    reading.in = interpreter_new(cx, file, path, options);
    is_read = try_reading(&reading);
  } while (extents_were_misjudged(file));
  bool has_data = options.given_count || options.literal_count;
  if (is_read || cx->error.status == STATUS_BAD_INPUT)
    extents_check_known(cx, file, !is_read && has_data ? &cx->error : NULL);
  if (!is_read) fail_with_callers(reading.in);
  file->graph->here = path_loc(cx, path);
  for (size_t i = 0; i < options.setting_count; i++) check_setting(cx, file, options.settings[i].name);
  return *file;
}

GraphFile read_graph(Context *cx, const char *path, ReadOptions options) {
  Bytes file = file_read(cx, path, NOWHERE);
  return read_graph_bytes(cx, strcmp(path, "-") ? path : "<stdin>", file.bytes, file.size, options);
}

// Python's spellings as JSON's: True, False, nan, inf, and .5 for 0.5.
static const char *respelt(Context *cx, const char *literal) {
  static const char *const words[][2] = {
      {"True", "true"}, {"False", "false"}, {"nan", "NaN"}, {"inf", "Infinity"}};
  Text json = {.cx = cx};
  for (const char *at = literal; *at;) {
    size_t length = strcspn(at, "[]{}:, \t\r\n-");
    if (!length) length = 1;
    const char *word = copy_string(cx, at, length);
    for (size_t i = 0; i < COUNT_OF(words); i++)
      if (!strcmp(word, words[i][0])) word = words[i][1];
    text_printf(&json, "%s%s", *word == '.' ? "0" : "", word);
    at += length;
  }
  return text_string(&json);
}

const Json *parse_literal(Context *cx, const char *name, const char *literal) {
  literal = respelt(cx, literal);
  const Source *source = source_decode(cx, format_string(cx, "--input %s", name),
                                       (Bytes){(const uint8_t *)literal, strlen(literal)});
  return json_parse(cx, source);
}

Tensor read_literal(Context *cx, const Json *literal, DType dtype, Shape shape) {
  return tensor_from_data(cx, literal->at, data_from_json(cx, literal), dtype, shape);
}
