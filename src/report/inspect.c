#include "report/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/quote.h"
#include "io/convert.h"
#include "io/number_text.h"
#include "ops/ops.h"
#include "read/onnx/model.h"
#include "report/table.h"
#include "run/outputs.h"

#define SHOWN_STRING_BYTES 60

static Table section_table(Context *cx, const char *alignment) { return (Table){cx, alignment, .indent = 2}; }

static void append_section(Text *text, const char *title, const Table *table) {
  if (table->cells.count) text_printf(text, "\n%s\n%s", title, table_text(table));
}

static void add_array(Table *table, const char *name, DType dtype, Shape shape) {
  table_cell(table, "%s", name);
  table_cell(table, "%s", type_text(table->cx, dtype, shape));
  table_cell(table, "%s", byte_digits(shape_size(shape) * dtype_size(dtype)).text);
}

static const char *source_text(Context *cx, const GraphInput *input) {
  const InputSource *source = &input->source;
  DType dtype = input->node->dtype;
  switch (source->kind) {
  case FROM_TENSOR:
    if (source->only_if_used) return "loaded";
    if (shape_size(source->tensor.shape) != 1) return "data";
    return format_string(cx, "data %s", scalar_digits(dtype, tensor_element(source->tensor, 0)).text);
  case FROM_FILE: return format_string(cx, "file %s", source->path);
  case FROM_NODE: return "state, computed once";
  case FROM_NORMAL: return format_string(cx, "normal %g", source->deviation);
  case FROM_UNIFORM:
    if (dtype_is_inexact(dtype)) return format_string(cx, "uniform [%g, %g)", source->low, source->high);
    return format_string(cx, "uniform [%.0Lf, %.0Lf)", (long double)source->first,
                         (long double)(source->last + 1));
  default: return "needs --input";
  }
}

typedef struct {
  const char *name;
  size_t count;
} Tally;

static int commonest_first(const void *a, const void *b) {
  const Tally *first = *(Tally *const *)a, *second = *(Tally *const *)b;
  return first->count != second->count ? (first->count < second->count ? 1 : -1)
                                       : strcmp(first->name, second->name);
}

typedef struct {
  Map by_name;
  VEC(Tally *) all;
} Tallies;

static void count_op(Context *cx, Tallies *tallies, const char *name) {
  Tally *tally = map_get_name(&tallies->by_name, name);
  if (!tally) {
    tally = COPY_ARRAY(cx, &(Tally){.name = name}, 1);
    map_put_name(cx, &tallies->by_name, name, tally);
    PUSH(cx, &tallies->all, tally);
  }
  tally->count++;
}

static void append_ops(Text *text, Tallies *tallies) {
  if (tallies->all.items)
    qsort(tallies->all.items, tallies->all.count, sizeof *tallies->all.items, commonest_first);
  Table table = section_table(text->cx, "lr");
  FOR_EACH (tally, &tallies->all)
    TABLE_ROW(&table, (*tally)->name, format_string(text->cx, "%zu", (*tally)->count));
  append_section(text, "ops", &table);
}

const char *inspect_graph(Context *cx, const char *path, const GraphFile *file) {
  const Graph *graph = file->graph;
  const bool *needed = nodes_needed(graph);
  Table params = section_table(cx, "lll"), inputs = section_table(cx, "llrl"),
        outputs = section_table(cx, "llr");
  FOR_EACH (param, &file->params)
    TABLE_ROW(&params, param->name,
              strlen(param->value) > SHOWN_STRING_BYTES
                  ? format_string(cx, "%.*s...", SHOWN_STRING_BYTES, param->value)
                  : param->value,
              strcmp(param->value, param->default_value)
                  ? format_string(cx, "default %s", param->default_value)
                  : "");
  FOR_EACH (input, &graph->inputs) {
    bool is_used = needed[input->node->id];
    if (input->source.kind == FROM_SEED || (input->source.only_if_used && !is_used)) continue;
    add_array(&inputs, input->name, input->node->dtype, input->node->shape);
    table_cell(&inputs, "%s%s", source_text(cx, input), is_used ? "" : ", unused");
  }
  FOR_EACH (output, &graph->outputs)
    add_array(&outputs, output->name, output->node->dtype, output->node->shape);

  Text text = {.cx = cx};
  text_printf(&text, "%s: %s graph\n", printable(cx, path), file->format);
  append_section(&text, "params", &params);
  append_section(&text, "inputs", &inputs);
  append_section(&text, "outputs", &outputs);
  Tallies tallies = {0};
  FOR_EACH (node, &graph->nodes)
    if (needed[(*node)->id] && (*node)->prim != PRIM_INPUT) count_op(cx, &tallies, node_label(*node));
  append_ops(&text, &tallies);
  return text_string(&text);
}

static const char *declared_type_text(Context *cx, const ValueInfo *value) {
  if (!value->type) return "?";
  Text text = {.cx = cx};
  text_printf(&text, "%s[%s", value->type->name, value->has_shape ? "" : "...");
  FOR_EACH (extent, &value->extents) {
    if (extent != value->extents.items) text_append(&text, ", ");
    if (extent->extent >= 0)
      text_printf(&text, "%lld", (long long)extent->extent);
    else
      text_append(&text, extent->name && *extent->name ? extent->name : "?");
  }
  return format_string(cx, "%s]", text_string(&text));
}

const char *inspect_open_model(Context *cx, const char *path, const OnnxModel *model) {
  const OnnxGraph *graph = &model->graph;
  Table inputs = section_table(cx, "ll"), outputs = section_table(cx, "ll");
  bool is_open = false;
  FOR_EACH (input, &graph->inputs) {
    if (map_get_name(&graph->defaults, input->name)) continue;
    TABLE_ROW(&inputs, input->name, declared_type_text(cx, input));
    is_open |= !input->has_shape;
    FOR_EACH (extent, &input->extents) is_open |= extent->extent < 0;
  }
  if (!is_open) return NULL;
  FOR_EACH (output, &graph->outputs) TABLE_ROW(&outputs, output->name, declared_type_text(cx, output));
  Tallies tallies = {0};
  FOR_EACH (node, &graph->nodes) count_op(cx, &tallies, node->key);

  Text text = {.cx = cx};
  text_printf(&text, "%s: onnx graph of opset %lld, as declared; --input or --set decides its sizes\n",
              printable(cx, path), (long long)model->opset);
  append_section(&text, "inputs", &inputs);
  append_section(&text, "outputs", &outputs);
  append_ops(&text, &tallies);
  return text_string(&text);
}

static const char *arrays_text(const Table *table, const char *path, const char *format, size_t count,
                               int64_t bytes) {
  return format_string(table->cx, "%s: %s, %zu array%s, %s\n%s", printable(table->cx, path), format, count,
                       count == 1 ? "" : "s", byte_digits(bytes).text, table_text(table));
}

const char *inspect_tensors(Context *cx, const char *path, TensorFile file) {
  Table table = section_table(cx, "llrl");
  int64_t bytes = 0;
  FOR_EACH (array, &file.tensors) {
    if (array->unreadable) {
      TABLE_ROW(&table, array->name, "", "", array->unreadable);
      continue;
    }
    add_array(&table, file.is_single ? "(no name)" : array->name, array->tensor.dtype, array->tensor.shape);
    table_cell(&table, "%s", array->fp8 ? "8-bit floats" : "");
    bytes += (int64_t)tensor_bytes(array->tensor);
  }
  return arrays_text(&table, path, file.format, file.tensors.count, bytes);
}

static const char *metadata_text(Context *cx, const Json *value) {
  switch (value->kind) {
  case JSON_BOOL: return value->boolean ? "true" : "false";
  case JSON_INT: return format_string(cx, "%.0Lf", (long double)value->integer);
  case JSON_FLOAT: return format_string(cx, "%g", value->real);
  case JSON_STRING:
    return format_string(cx, "%.*s%s", SHOWN_STRING_BYTES, value->string,
                         strlen(value->string) > SHOWN_STRING_BYTES ? "..." : "");
  case JSON_LIST: return format_string(cx, "a list of %zu", value->count);
  default: return json_kind_name(value->kind);
  }
}

const char *inspect_gguf(Context *cx, const char *path, GgufFile file) {
  Table arrays = section_table(cx, "llr"), metadata = section_table(cx, "ll");
  int64_t bytes = 0;
  FOR_EACH (array, &file.tensors) {
    bool is_supported = array->kind != GGUF_UNSUPPORTED;
    int64_t size = is_supported ? (int64_t)tensor_bytes(array->stored) : 0;
    TABLE_ROW(&arrays, array->name, format_string(cx, "%s%s", array->type, shape_text(cx, array->shape)),
              is_supported ? byte_digits(size).text : "unsupported");
    bytes += size;
  }
  for (size_t i = 0; i < file.metadata.count; i++)
    TABLE_ROW(&metadata, file.metadata.items[i].key, metadata_text(cx, &file.metadata.items[i]));
  Text text = {.cx = cx};
  text_append(&text, arrays_text(&arrays, path, "gguf", file.tensors.count, bytes));
  append_section(&text, "metadata", &metadata);
  return text_string(&text);
}

static int compare_ops(const void *a, const void *b) {
  return strcmp(op_name(*(const Op *const *)a), op_name(*(const Op *const *)b));
}

const char *list_ops(Context *cx) {
  VEC(const Op *) ops = {0};
  while (op_at(ops.count)) PUSH(cx, &ops, op_at(ops.count));
  if (ops.items) qsort(ops.items, ops.count, sizeof *ops.items, compare_ops);
  Text text = {.cx = cx};
  FOR_EACH (op, &ops) text_printf(&text, "%s%s\n", op_name(*op), op_signature(cx, *op));
  return text_string(&text);
}
