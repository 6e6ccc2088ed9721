#include "report/graph_text.h"

#include <inttypes.h>

#include "base/quote.h"
#include "base/text.h"
#include "graph/packed/formats.h"
#include "io/number_text.h"

static void append_list(Text *text, const char *name, const int64_t *values, int count) {
  text_printf(text, " %s=%s", name, shape_text(text->cx, (Shape){count, values}));
}

static void append_axes(Text *text, Axes axes) {
  int64_t list[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (axes_have(axes, axis)) list[count++] = axis;
  append_list(text, "axes", list, count);
}

static void append_order(Text *text, const Node *node) {
  int64_t order[MAX_RANK];
  for (int axis = 0; axis < node->shape.rank; axis++)
    order[axis] = (uint8_t)ATTRS(TransposeAttrs, node)->order[axis];
  append_list(text, "order", order, node->shape.rank);
}

static void append_slice(Text *text, const Node *node) {
  int64_t starts[MAX_RANK], steps[MAX_RANK];
  const SliceAxis *axes = node->attrs;
  for (int axis = 0; axis < node->shape.rank; axis++)
    starts[axis] = axes[axis].start, steps[axis] = axes[axis].step;
  append_list(text, "start", starts, node->shape.rank);
  append_list(text, "step", steps, node->shape.rank);
}

static void append_form(Text *text, const char *name, PackedForm form) {
  text_printf(text, " %s=%s", name, packed_info[form.format].name);
  if (form.bits) text_printf(text, " bits=%d group_size=%d", form.bits, form.group_size);
}

static void append_contraction(Text *text, const ContractionAttrs *attrs) {
  static const char *const groupings[] = {"", " by_expert", " by_segment"};
  append_form(text, "weights", attrs->weights);
  text_printf(text, " operands=%s%s%s%s%s", dtype_name(attrs->operand_type),
              attrs->is_transposed ? " transposed" : "", groupings[attrs->grouping],
              attrs->gathers_x ? " gathers_x" : "", attrs->windows.axes ? " windows" : "");
}

static void append_attention(Text *text, const AttentionAttrs *attrs) {
  text_printf(text, " scale=%g%s", attrs->scale, attrs->causal ? " causal" : "");
  if (attrs->window) text_printf(text, " window=%" PRId64, attrs->window);
  if (attrs->softcap) text_printf(text, " softcap=%g", attrs->softcap);
}

// The attributes that say most about a node.
static void append_attrs(Text *text, const Node *node) {
  Scalar value;
  switch (node->prim) {
  case PRIM_CONSTANT:
    if (node_is_uniform(node, &value)) text_printf(text, " %s", scalar_digits(node->dtype, value).text);
    break;
  case PRIM_ASTYPE: text_append(text, node->attrs_size ? " implicit" : ""); break;
  case PRIM_RESULT: text_printf(text, " index=%" PRId64, ATTRS(ResultAttrs, node)->index); break;
  case PRIM_TRANSPOSE: append_order(text, node); break;
  case PRIM_SLICE:
  case PRIM_SLICE_UPDATE: append_slice(text, node); break;
  case PRIM_AS_STRIDED:
    text_printf(text, " offset=%" PRId64, ATTRS(AsStridedAttrs, node)->offset);
    append_list(text, "strides", ATTRS(AsStridedAttrs, node)->strides, node->shape.rank);
    break;
  case PRIM_PAD: append_list(text, "before", node->attrs, node->shape.rank); break;
  case PRIM_CONCATENATE: text_printf(text, " axis=%" PRId64, ATTRS(ConcatenateAttrs, node)->axis); break;
  case PRIM_REDUCE: {
    const ReduceAttrs *attrs = node->attrs;
    const char *field = reducer_info[attrs->reducer].fields[attrs->field];
    append_axes(text, attrs->axes);
    if (field) text_printf(text, " field=%s", field);
    break;
  }
  case PRIM_SCAN:
    text_printf(text, " axis=%d%s", ATTRS(ScanAttrs, node)->axis,
                ATTRS(ScanAttrs, node)->reverse ? " reverse" : "");
    break;
  case PRIM_SOFTMAX:
  case PRIM_LOGSUMEXP:
  case PRIM_VARIANCE: append_axes(text, ATTRS(RowAttrs, node)->axes); break;
  case PRIM_DEQUANTIZE: append_form(text, "format", *ATTRS(PackedForm, node)); break;
  case PRIM_CONTRACTION: append_contraction(text, node->attrs); break;
  case PRIM_ATTENTION:
  case PRIM_ATTENTION_VJP: append_attention(text, node->attrs); break;
  default: break;
  }
}

static void append_node(Text *text, const Node *node) {
  Context *cx = text->cx;
  text_printf(text, "%%%u = %s", node->id, node->prim == PRIM_CONTRACTION ? "Contraction" : node_label(node));
  for (int i = 0; i < node->operand_count; i++)
    text_printf(text, "%s%%%u", i ? ", " : "(", node->operands[i]->id);
  text_append(text, node->operand_count ? ")" : "");
  append_attrs(text, node);
  if (!node->result_count) text_printf(text, " -> %s", type_text(cx, node->dtype, node->shape));
  for (int i = 0; i < node->result_count; i++)
    text_printf(text, "%s%s", i ? ", " : " -> ",
                type_text(cx, node->results[i].dtype, node->results[i].shape));
  if (node->name) text_printf(text, "  # %s", printable(cx, node->name));
  text_append(text, "\n");
}

const char *graph_text(Context *cx, const Graph *g) {
  Text text = {.cx = cx};
  const uint32_t *consumers = count_consumers(cx, g);
  FOR_EACH (node, &g->nodes)
    if (consumers[(*node)->id]) append_node(&text, *node);
  FOR_EACH (output, &g->outputs)
    text_printf(&text, "output %s = %%%u\n", printable(cx, output->name), output->node->id);
  return text_string(&text);
}
