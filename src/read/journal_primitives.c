// Primitives as the API calls that would build them, for a reader that makes no such calls itself.
#include "graph/packed/formats.h"
#include "ops/lowering.h"
#include "read/journal.h"

typedef struct {
  Graph *g;
  Journal *journal;
  Node *node;
} Spelling;

#define LIST(...) (Value[]){__VA_ARGS__}, sizeof((Value[]){__VA_ARGS__}) / sizeof(Value)

static Value of(const Spelling *s, Node *node) { return array_value(s->g->cx, node); }
static Value operand(const Spelling *s, int index) { return of(s, s->node->operands[index]); }
static Value list_of(const Spelling *s, const Value *items, size_t count) {
  return sequence_value(s->g->cx, VALUE_LIST, items, count);
}

static Value integers(const Spelling *s, const int64_t *items, int count) {
  Value values[MAX_RANK];
  for (int i = 0; i < count; i++) values[i] = int_value(items[i]);
  return list_of(s, values, (size_t)count);
}

static Value shape_value(const Spelling *s) { return integers(s, s->node->shape.dims, s->node->shape.rank); }

static Value axes_value(const Spelling *s, Axes axes) {
  int64_t list[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (axes_have(axes, axis)) list[count++] = axis;
  return integers(s, list, count);
}

// A value on the way, which is no node of the graph proper.
static Value temporary(const Spelling *s) { return of(s, build_copy(s->g, build_number(s->g, DT_BOOL, 0))); }

static Value note(const Spelling *s, Value result, const char *op, const Value *arguments, size_t count) {
  journal_add(s->g->cx, s->journal,
              (Note){NOTE_OP, op, {.positional = arguments, .positional_count = count}, result, false});
  return result;
}
#define GIVES(s, op, ...) note(s, of(s, (s)->node), op, LIST(__VA_ARGS__))
#define STEP(s, op, ...) note(s, temporary(s), op, LIST(__VA_ARGS__))

static void note_subscript(const Spelling *s, const char *method, const Value *arguments, size_t count) {
  journal_add(s->g->cx, s->journal,
              (Note){NOTE_SUBSCRIPT,
                     method,
                     {.positional = arguments, .positional_count = count},
                     of(s, s->node),
                     false});
}

static Value window_value(const Spelling *s, Shape shape) {
  Value slices[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    SliceAxis a = ATTRS(SliceAxis, s->node)[axis];
    int64_t end = a.start + shape.dims[axis] * a.step;
    slices[axis] =
        sequence_value(s->g->cx, VALUE_SLICE,
                       LIST(int_value(a.start), end < 0 ? none_value() : int_value(end), int_value(a.step)));
  }
  return sequence_value(s->g->cx, VALUE_TUPLE, slices, (size_t)shape.rank);
}

static Value range(const Spelling *s, int64_t count) {
  return STEP(s, "arange", int_value(0), int_value(count), int_value(1), dtype_value(index_type(count)));
}

// The API only floors, so the quotient goes up again where it was negative and inexact.
static void spell_integer_quotient(const Spelling *s) {
  Value a = operand(s, 0), b = operand(s, 1);
  Value differ = STEP(s, "not_equal", STEP(s, "less", a, int_value(0)), STEP(s, "less", b, int_value(0)));
  GIVES(s, "add", STEP(s, "floor_divide", a, b), STEP(s, "logical_and", differ, STEP(s, "remainder", a, b)));
}

static void spell_map(const Spelling *s) {
  const Node *node = s->node;
  Value operands[] = {operand(s, 0), operand(s, node->operand_count - 1)};
  if (node->prim == PRIM_DIVIDE && dtype_is_integer(node->dtype))
    spell_integer_quotient(s);
  else if (node->prim == PRIM_COMPLEX)
    GIVES(
        s, "reshape",
        STEP(s, "view", STEP(s, "stack", list_of(s, operands, 2), int_value(-1)), dtype_value(DT_COMPLEX64)),
        shape_value(s));
  else if (prim_info[node->prim].rule && op_find(prim_info[node->prim].rule))
    note(s, of(s, s->node), prim_info[node->prim].rule, operands, (size_t)node->operand_count);
}

static void spell_transpose(const Spelling *s) {
  int64_t order[MAX_RANK] = {0};
  for (int axis = 0; axis < s->node->shape.rank; axis++)
    order[axis] = (uint8_t)ATTRS(TransposeAttrs, s->node)->order[axis];
  GIVES(s, "transpose", operand(s, 0), integers(s, order, s->node->shape.rank));
}

static void spell_pad(const Spelling *s) {
  Value widths[MAX_RANK];
  for (int axis = 0; axis < s->node->shape.rank; axis++) {
    int64_t low = ATTRS(int64_t, s->node)[axis];
    widths[axis] = list_of(s, LIST(int_value(low), int_value(node_dim(s->node, axis) -
                                                             node_dim(s->node->operands[0], axis) - low)));
  }
  GIVES(s, "pad", operand(s, 0), list_of(s, widths, (size_t)s->node->shape.rank), string_value("constant"),
        operand(s, 1));
}

static void spell_concatenate(const Spelling *s) {
  Value pieces = arrays_value(s->g->cx, VALUE_LIST, s->node->operands, (size_t)s->node->operand_count);
  GIVES(s, "concatenate", pieces, int_value(ATTRS(ConcatenateAttrs, s->node)->axis));
}

static void spell_scatter(const Spelling *s) {
  static const char *const methods[] = {"set", "add", "multiply", "minimum", "maximum"};
  Value rows = STEP(s, "reshape", range(s, node_dim(s->node, 0)),
                    integers(s, (int64_t[]){node_dim(s->node, 0), 1, 1}, 3));
  Value index =
      sequence_value(s->g->cx, VALUE_TUPLE, LIST(rows, operand(s, 1), range(s, node_dim(s->node, 2))));
  note_subscript(s, methods[ATTRS(ScatterAttrs, s->node)->op], LIST(operand(s, 0), index, operand(s, 2)));
}

// The API's sums and scans widen narrow integers.
static void spell_reduce(const Spelling *s) {
  static const char *const ops[REDUCER_COUNT] = {"sum",   "prod", "min", "max", [REDUCER_ARGMIN] = "argmin",
                                                 "argmax"};
  const ReduceAttrs *attrs = s->node->attrs;
  Value axes = axes_value(s, attrs->axes);
  if (reducer_takes_position(attrs->reducer) && !attrs->axes) {
    GIVES(s, "zeros", shape_value(s), dtype_value(s->node->dtype));
  } else if (ops[attrs->reducer]) {
    if (reducer_takes_position(attrs->reducer)) axes = axes.list->items[0];
    GIVES(s, "astype", STEP(s, ops[attrs->reducer], operand(s, 0), axes, bool_value(true)),
          dtype_value(s->node->dtype));
  }
}

static void note_with_keywords(const Spelling *s, Value result, const char *op, Arguments arguments,
                               const char *const *keywords, const Value *values, size_t count) {
  arguments.keywords = keywords;
  arguments.keyword_values = values;
  arguments.keyword_count = count;
  journal_add(s->g->cx, s->journal, (Note){NOTE_OP, op, arguments, result, false});
}

static void spell_scan(const Spelling *s) {
  static const char *const ops[] = {"cumsum", "cumprod", "cummin", "cummax", "logcumsumexp"};
  const ScanAttrs *attrs = s->node->attrs;
  Value wide = temporary(s);
  note_with_keywords(s, wide, ops[attrs->reducer],
                     (Arguments){LIST(operand(s, 0), int_value(attrs->axis)), .keyword_count = 0},
                     CHOICES("reverse"), LIST(bool_value(attrs->reverse)));
  GIVES(s, "astype", wide, dtype_value(s->node->dtype));
}

static void spell_matmul(const Spelling *s) {
  const MatmulAttrs *attrs = s->node->attrs;
  if (s->node->operand_count > 2)
    GIVES(s, "addmm", operand(s, 2), operand(s, 0), operand(s, 1), float_value(attrs->alpha),
          float_value(attrs->beta));
  else if (attrs->alpha != 1)
    GIVES(s, "multiply", STEP(s, "matmul", operand(s, 0), operand(s, 1)), float_value(attrs->alpha));
  else
    GIVES(s, "matmul", operand(s, 0), operand(s, 1));
}

static void spell_convolution(const Spelling *s) {
  const ConvolutionAttrs *a = s->node->attrs;
  int axes = s->node->shape.rank - 2;
  int64_t high[MAX_SPATIAL_AXES] = {0};
  for (int i = 0; i < axes; i++)
    high[i] = (node_dim(s->node, i + 1) - 1) * a->stride[i] +
              (node_dim(s->node->operands[1], i + 1) - 1) * a->tap_dilation[i] -
              (node_dim(s->node->operands[0], i + 1) - 1) * a->input_dilation[i] - a->pad_low[i];
  GIVES(s, "conv_general", operand(s, 0), operand(s, 1), integers(s, a->stride, axes),
        list_of(s, LIST(integers(s, a->pad_low, axes), integers(s, high, axes))),
        integers(s, a->tap_dilation, axes), integers(s, a->input_dilation, axes), int_value(a->groups));
}

// The API takes either a mask or the causal rule.
static Value with_causal_rule(const Spelling *s, const Node *attention, Node *mask, Value offset) {
  if (offset.kind == VALUE_ARRAY)
    offset = STEP(s, "reshape", offset, integers(s, (int64_t[]){-1, 1, 1, 1}, 4));
  Value queries = STEP(
      s, "add", STEP(s, "expand_dims", range(s, node_dim(attention->operands[0], 2)), int_value(1)), offset);
  Value is_seen = STEP(s, "greater_equal", queries, range(s, node_dim(attention->operands[1], 2)));
  return STEP(s, "where", is_seen, of(s, mask),
              mask->dtype == DT_BOOL ? bool_value(false) : float_value(-__builtin_inf()));
}

static void spell_attention(const Spelling *s, const Node *attention) {
  const AttentionAttrs *a = attention->attrs;
  Node *const *x = attention->operands;
  Value offset = a->has_offsets ? of(s, x[attention->operand_count - 1]) : int_value(a->offset);
  Value mask = a->has_mask ? of(s, x[3]) : a->causal ? string_value("causal") : none_value();
  if (a->has_mask && a->causal) mask = with_causal_rule(s, attention, x[3], offset);
  note_with_keywords(s, of(s, s->node), "ext.attention",
                     (Arguments){LIST(of(s, x[0]), of(s, x[1]), of(s, x[2])), .keyword_count = 0},
                     CHOICES("scale", "mask", "sinks", "offset", "window", "softcap"),
                     LIST(float_value(a->scale), mask,
                          a->has_sinks ? of(s, x[3 + a->has_mask]) : none_value(), offset,
                          a->window ? int_value(a->window) : none_value(),
                          a->softcap ? float_value(a->softcap) : none_value()));
}

static void spell_result(const Spelling *s) {
  const Node *call = s->node->operands[0];
  int64_t index = ATTRS(ResultAttrs, s->node)->index;
  if (call->prim == PRIM_ATTENTION && !index) spell_attention(s, call);
  if ((call->prim != PRIM_GATED_DELTA && call->prim != PRIM_LU) || index > 1) return;
  Value results[] = {temporary(s), temporary(s)};
  results[index] = of(s, s->node);
  const ValueList *operands =
      arrays_value(s->g->cx, VALUE_LIST, call->operands, (size_t)call->operand_count).list;
  note(s, list_of(s, results, 2), call->prim == PRIM_LU ? "linalg.lu_factor" : "ext.gated_delta",
       operands->items, operands->count);
}

static void spell_fft(const Spelling *s) {
  static const char *const ops[2][2] = {{"fft.fft", "fft.rfft"}, {"fft.ifft", "fft.irfft"}};
  const FftAttrs *a = s->node->attrs;
  GIVES(s, ops[a->inverse][a->real], operand(s, 0),
        int_value(node_dim(a->inverse ? s->node : s->node->operands[0], -1)), int_value(-1),
        string_value(a->inverse ? "forward" : "backward"));
}

// One that is left without a note has no form in JSON, which the export then reports.
static void spell_dequantize(const Spelling *s) {
  PackedForm form = *ATTRS(PackedForm, s->node);
  Value name = string_value(packed_info[form.format].name), dtype = dtype_value(s->node->dtype);
  if (form.format == PACKED_FP8)
    GIVES(s, "from_fp8", operand(s, 0), dtype);
  else if (is_ggml_format(form.format))
    GIVES(s, "ext.ggml_dequantize", operand(s, 0), name, dtype);
  else
    GIVES(s, "dequantize", operand(s, 0), operand(s, 1),
          form.format == PACKED_AFFINE ? operand(s, 2) : none_value(), int_value(form.group_size),
          int_value(form.bits), name, none_value(), dtype);
}

static void spell(const Spelling *s) {
  static const char *const gelus[] = {"nn.gelu", "nn.gelu_approx", "nn.gelu_fast_approx"};
  const Node *node = s->node;
  Value x = node->operand_count ? operand(s, 0) : none_value(), dtype = dtype_value(node->dtype);
  switch (node->prim) {
  case PRIM_IOTA: GIVES(s, "array", range(s, node_size(node))); break;
  case PRIM_SELECT: GIVES(s, "where", x, operand(s, 1), operand(s, 2)); break;
  case PRIM_ASTYPE: GIVES(s, "astype", x, dtype); break;
  case PRIM_BITCAST:
  case PRIM_REINTERPRET:
    GIVES(s, "reshape", STEP(s, "view", STEP(s, "flatten", x), dtype), shape_value(s));
    break;
  case PRIM_CHECK_INDEX: GIVES(s, "take", range(s, ATTRS(CheckIndexAttrs, node)->extent), x); break;
  case PRIM_COPY:
  case PRIM_STOP_GRADIENT: GIVES(s, "array", x); break;
  case PRIM_RESHAPE: GIVES(s, "reshape", x, shape_value(s)); break;
  case PRIM_BROADCAST: GIVES(s, "broadcast_to", x, shape_value(s)); break;
  case PRIM_TRANSPOSE: spell_transpose(s); break;
  case PRIM_SLICE: note_subscript(s, NULL, LIST(x, window_value(s, node->shape))); break;
  case PRIM_AS_STRIDED:
    GIVES(s, "as_strided", x, shape_value(s),
          integers(s, ATTRS(AsStridedAttrs, node)->strides, node->shape.rank),
          int_value(ATTRS(AsStridedAttrs, node)->offset));
    break;
  case PRIM_PAD: spell_pad(s); break;
  case PRIM_CONCATENATE: spell_concatenate(s); break;
  case PRIM_GATHER: GIVES(s, "take_along_axis", x, operand(s, 1), int_value(1)); break;
  case PRIM_SLICE_UPDATE:
    note_subscript(s, "set", LIST(x, window_value(s, node->operands[1]->shape), operand(s, 1)));
    break;
  case PRIM_SCATTER: spell_scatter(s); break;
  case PRIM_REDUCE: spell_reduce(s); break;
  case PRIM_SCAN: spell_scan(s); break;
  case PRIM_GELU: GIVES(s, gelus[ATTRS(GeluAttrs, node)->form], x); break;
  case PRIM_SOFTMAX: GIVES(s, "softmax", x, axes_value(s, ATTRS(RowAttrs, node)->axes)); break;
  case PRIM_LOGSUMEXP:
    GIVES(s, "logsumexp", x, axes_value(s, ATTRS(RowAttrs, node)->axes), bool_value(true));
    break;
  case PRIM_VARIANCE: {
    const RowAttrs *attrs = node->attrs;
    int64_t lost = shape_size_of(node->operands[0]->shape, attrs->axes) - (int64_t)attrs->divisor;
    GIVES(s, "var", x, axes_value(s, attrs->axes), bool_value(true), int_value(lost));
    break;
  }
  case PRIM_RMS_NORM:
    GIVES(s, "fast.rms_norm", x, none_value(), float_value(ATTRS(NormAttrs, node)->eps));
    break;
  case PRIM_LAYER_NORM:
    GIVES(s, "fast.layer_norm", x, none_value(), none_value(), float_value(ATTRS(NormAttrs, node)->eps));
    break;
  case PRIM_MATMUL: spell_matmul(s); break;
  case PRIM_BLOCK_MATMUL: GIVES(s, "matmul", x, operand(s, 1)); break;
  case PRIM_DEQUANTIZE: spell_dequantize(s); break;
  case PRIM_CONVOLUTION: spell_convolution(s); break;
  case PRIM_RESULT: spell_result(s); break;
  case PRIM_ARGSORT: GIVES(s, "argsort", x); break;
  case PRIM_FFT: spell_fft(s); break;
  default:
    if (node_kind(node) == KIND_MAP) spell_map(s);
  }
}

void journal_add_primitives(Graph *g, Journal *journal, size_t first) {
  for (size_t id = first, end = journal ? g->nodes.count : 0; id < end; id++)
    spell(&(Spelling){g, journal, g->nodes.items[id]});
}
