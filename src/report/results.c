#include "report/results.h"

#include <math.h>

#include "base/quote.h"
#include "io/convert.h"
#include "io/formats.h"
#include "io/number_text.h"

enum { MOST_ELEMENTS_IN_FULL = 100, MOST_ELEMENTS_SHOWN = 1300, EDGE_ELEMENTS = 3, LINE_WIDTH = 120 };
#define SHOWN_PRECISION 6

const char *const result_format_names[FORMAT_COUNT] = {[FORMAT_TEXT] = "text",
                                                       [FORMAT_JSON] = "json",
                                                       [FORMAT_SAFETENSORS] = "safetensors",
                                                       [FORMAT_NONE] = "none"};

typedef struct {
  Text text;
  Tensor tensor;
  int64_t edge; // an axis shows this many elements at each end
  int width;    // of the widest element so far
  int budget;   // elements that may still be shown
} Printer;

static const char *element_text(const Printer *p, int64_t index) {
  DType dtype = p->tensor.dtype;
  Scalar value = tensor_element(p->tensor, index);
  // Rows of float32 stay readable at six digits. A lone value, such as a loss, keeps them all.
  if (dtype == DT_FLOAT32 && p->tensor.shape.rank && isfinite(value.f32) && value.f32 != truncf(value.f32))
    return format_string(p->text.cx, "%.*g", SHOWN_PRECISION, value.f32);
  Digits exact = scalar_digits(dtype, value);
  return format_string(p->text.cx, "%s", exact.text);
}

static void append_separator(Printer *p, int axis, int64_t shown) {
  int rank = p->tensor.shape.rank, per_line = (LINE_WIDTH - rank) / (p->width + 2);
  if (axis == rank - 1 && shown % (per_line ? per_line : 1))
    text_append(&p->text, ", ");
  else
    text_printf(&p->text, ",\n%s%*s", axis < rank - 2 ? "\n" : "", axis + 1, "");
}

static void append_nested(Printer *p, int axis, int64_t index) {
  Shape shape = p->tensor.shape;
  if (axis == shape.rank) {
    const char *element = element_text(p, index);
    if (display_width(element) > p->width) p->width = display_width(element);
    text_printf(&p->text, "%*s", shape.rank > 1 ? p->width : 0, element);
    p->budget--;
    return;
  }
  text_append(&p->text, "[");
  for (int64_t i = 0, shown = 0, extent = shape.dims[axis]; i < extent; i++, shown++) {
    if (i) append_separator(p, axis, shown);
    bool is_elided = p->budget <= 0 || (i == p->edge && extent > 2 * p->edge);
    if (is_elided) text_append(&p->text, "...");
    if (is_elided)
      i = p->budget <= 0 ? extent : extent - p->edge - 1;
    else
      append_nested(p, axis + 1, index * extent + i);
  }
  text_append(&p->text, "]");
}

static const char *values_text(Context *cx, Tensor t) {
  int64_t count = shape_size(t.shape);
  if (!count) return "[]";
  Printer p = {.text.cx = cx, .tensor = t, .edge = count > MOST_ELEMENTS_IN_FULL ? EDGE_ELEMENTS : count};
  // The first pass finds the width of the columns.
  for (int pass = 0; pass < 2; pass++) {
    p.text.length = 0;
    p.budget = MOST_ELEMENTS_SHOWN;
    append_nested(&p, 0, 0);
  }
  return text_string(&p.text);
}

static void write_text(Context *cx, Sink *sink, const TensorList *results) {
  Text text = {.cx = cx};
  FOR_EACH (result, results) {
    const char *values = values_text(cx, result->tensor);
    quote_printable(&text, result->name);
    text_printf(&text, ": %s =%c%s\n", type_text(cx, result->tensor.dtype, result->tensor.shape),
                strchr(values, '\n') ? '\n' : ' ', values);
  }
  sink_write_string(sink, text_string(&text));
}

void print_results(Context *cx, ResultFormat format, const TensorList *results) {
  static void (*const writers[FORMAT_COUNT])(Context *, Sink *,
                                             const TensorList *) = {[FORMAT_TEXT] = write_text,
                                                                    [FORMAT_JSON] = json_tensors_write,
                                                                    [FORMAT_SAFETENSORS] = safetensors_write};
  if (!writers[format]) return;
  Sink *sink = sink_open(cx, "-");
  writers[format](cx, sink, results);
  sink_commit(sink);
}
