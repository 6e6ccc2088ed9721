#include "graph/verify/verify.h"

#include "base/text.h"
#include "graph/verify/checks.h"

static Check *const checks[PRIM_COUNT] = {
#define MAP(ID, ...) [PRIM_##ID] = check_map,
#define PRIM(...)
#include "graph/primitives.def"
    [PRIM_SELECT] = check_select,
    [PRIM_ASTYPE] = check_astype,
    [PRIM_BITCAST] = check_bitcast,
    [PRIM_CHECK_INDEX] = check_index,
    [PRIM_CONSTANT] = check_constant,
    [PRIM_IOTA] = check_iota,
    [PRIM_COPY] = check_same_order,
    [PRIM_STOP_GRADIENT] = check_same_order,
    [PRIM_RESHAPE] = check_same_order,
    [PRIM_BROADCAST] = check_broadcast,
    [PRIM_TRANSPOSE] = check_transpose,
    [PRIM_SLICE] = check_slice,
    [PRIM_AS_STRIDED] = check_as_strided,
    [PRIM_PAD] = check_pad,
    [PRIM_CONCATENATE] = check_concatenate,
    [PRIM_GATHER] = check_gather,
    [PRIM_REINTERPRET] = check_reinterpret,
    [PRIM_RESULT] = check_result,
    [PRIM_SLICE_UPDATE] = check_slice_update,
    [PRIM_SCATTER] = check_scatter,
    [PRIM_REDUCE] = check_reduce,
    [PRIM_SCAN] = check_scan,
    [PRIM_GELU] = check_gelu,
    [PRIM_SOFTMAX] = check_rows,
    [PRIM_LOGSUMEXP] = check_rows,
    [PRIM_VARIANCE] = check_rows,
    [PRIM_RMS_NORM] = check_norm,
    [PRIM_LAYER_NORM] = check_norm,
    [PRIM_MATMUL] = check_matmul,
    [PRIM_BLOCK_MATMUL] = check_block_matmul,
    [PRIM_SEGMENTED_MATMUL] = check_segmented_matmul,
    [PRIM_DEQUANTIZE] = check_dequantize,
    [PRIM_CONVOLUTION] = check_convolution,
    [PRIM_ATTENTION] = check_attention,
    [PRIM_ATTENTION_VJP] = check_attention,
    [PRIM_GATED_DELTA] = check_gated_delta,
    [PRIM_CONTRACTION] = check_contraction,
    [PRIM_SORT] = check_sort,
    [PRIM_ARGSORT] = check_sort,
    [PRIM_FFT] = check_fft,
    [PRIM_CHOLESKY] = check_linalg,
    [PRIM_LU] = check_linalg,
    [PRIM_TRIANGULAR_SOLVE] = check_linalg,
    [PRIM_QR] = check_linalg,
    [PRIM_SVD] = check_linalg,
    [PRIM_EIGH] = check_linalg,
    [PRIM_EIG] = check_linalg,
};

static bool is_among_first(const Graph *g, const Node *node, size_t count) {
  return node && node->id < count && g->nodes.items[node->id] == node;
}

static const char *check_input(const Graph *g, const Node *node) {
  REQUIRE(node->operand_count == 0 && HAS_ATTRS(InputAttrs));
  size_t index = (size_t)ATTRS(InputAttrs, node)->index;
  REQUIRE(index < g->inputs.count && g->inputs.items[index].node == node);
  return NULL;
}

static const char *check_order(const Graph *g, size_t place) {
  const Node *node = g->nodes.items[place];
  REQUIRE(node->id == place);
  for (int i = 0; i < node->operand_count; i++) REQUIRE(is_among_first(g, node->operands[i], place));
  return NULL;
}

static const char *check_node(const Graph *g, const Node *node) {
  REQUIRE(node->dtype < DT_COUNT && node->shape.rank <= MAX_RANK);
  for (int i = 0; i < node->operand_count; i++)
    REQUIRE((node->operands[i]->result_count > 0) == (node->prim == PRIM_RESULT));
  if (node->prim == PRIM_INPUT) return check_input(g, node);
  return checks[node->prim] ? checks[node->prim](node) : "every primitive has a check";
}

static const char *signature(Context *cx, const Node *node) {
  Text text = {.cx = cx};
  text_printf(&text, "%s(", prim_info[node->prim].name);
  for (int i = 0; i < node->operand_count; i++) {
    const Node *operand = node->operands[i];
    text_printf(&text, "%s%s", i ? ", " : "",
                operand ? type_text(cx, operand->dtype, operand->shape) : "none");
  }
  text_printf(&text, "): %s", type_text(cx, node->dtype, node->shape));
  return text_string(&text);
}

static void fail_if(Context *cx, const char *broken, const char *maker, const Node *node) {
  if (broken)
    fail_machine(cx, "internal error: after '%s', %%%u = %s breaks the rule: %s", maker, node->id,
                 signature(cx, node), broken);
}

void verify_graph(Context *cx, const Graph *g, const char *maker) {
  for (size_t place = 0; place < g->nodes.count; place++)
    fail_if(cx, check_order(g, place), maker, g->nodes.items[place]);
  FOR_EACH (output, &g->outputs)
    if (!is_among_first(g, output->node, g->nodes.count) || output->node->result_count)
      fail_machine(cx, "internal error: after '%s', the output '%s' is no value of the graph", maker,
                   output->name);
  // A pass may leave its scaffolding among the dead nodes.
  const uint32_t *consumers = count_consumers(cx, g);
  FOR_EACH (node, &g->nodes)
    if (consumers[(*node)->id]) fail_if(cx, check_node(g, *node), maker, *node);
}
