// Attention with few queries is bound by reading its keys, so it reads a cache as it lies. Joining, gathering
// or decoding it first would triple the traffic or more.
#include "base/numbers.h"
#include "compile/passes/passes.h"
#include "graph/attention/operands.h"
#include "graph/strided_view.h"

enum { SEQUENCE_AXIS = 2, PACKED_UNIT = 32 }; // the numbers that are decoded together

typedef struct {
  Node *first;   // stands for the keys or the values
  Node *more[2]; // up to a NULL
  PackedForm packed;
} Side;

static bool find_appended(Graph *g, Node *x, Side *side) {
  if (x->prim != PRIM_CONCATENATE || ATTRS(ConcatenateAttrs, x)->axis != SEQUENCE_AXIS ||
      2 * node_dim(x->operands[0], SEQUENCE_AXIS) < node_dim(x, SEQUENCE_AXIS))
    return false;
  *side =
      (Side){x->operands[0],
             .more = {build_concatenate(g, x->operands + 1, (size_t)x->operand_count - 1, SEQUENCE_AXIS)}};
  return true;
}

// Whether each run of `page` keys of x lies within one piece that the gather takes.
static bool has_pages(Graph *g, Node *x, const Node *gather, int64_t page, Side *side) {
  Node *pool = gather->operands[0];
  int64_t batch = node_dim(x, 0), heads = node_dim(x, 1), pages = node_dim(x, 2) / page,
          size = node_dim(x, 3);
  int64_t piece = node_dim(gather, 2);
  AsStridedAttrs view;
  const int64_t *strides = view.strides;
  if (piece < size || size < 1 ||
      !find_strided_view(x, gather, SHAPE(batch, heads, pages, page, size), &view) || strides[0] % piece ||
      strides[2] % piece || strides[4] != 1 ||
      view.offset % piece + (heads - 1) * strides[1] + (page - 1) * strides[3] + size > piece)
    return false;
  side->first = build_as_strided(g, pool, SHAPE(node_dim(pool, 1), heads, page, size),
                                 (int64_t[]){piece, strides[1], strides[3], 1}, view.offset % piece);
  side->more[0] = build_as_strided(g, build_astype(g, gather->operands[1], DT_INT32), SHAPE(batch, pages),
                                   (int64_t[]){strides[0] / piece, strides[2] / piece}, view.offset / piece);
  return true;
}

static bool find_paged(Graph *g, Node *x, Side *side) {
  const Node *gather = beneath_views(x);
  if (gather->prim != PRIM_GATHER || node_dim(gather, 0) != 1 || node_dim(gather->operands[1], 2) != 1 ||
      node_dim(gather->operands[0], 1) > INT32_MAX)
    return false;
  int64_t most = gcd64(node_dim(x, SEQUENCE_AXIS), node_dim(gather, 2));
  for (int64_t i = 1; i * i <= most; i++)
    if (most % i == 0 && (has_pages(g, x, gather, most / i, side) || has_pages(g, x, gather, i, side)))
      return true;
  return false;
}

// Rows in MLX's affine mode, through views that leave each whole.
static bool find_packed(Graph *g, Node *x, Side *side) {
  const Node *cast = beneath_views(x), *decoded = cast->prim == PRIM_ASTYPE ? cast->operands[0] : cast;
  AsStridedAttrs view;
  const int64_t *strides = view.strides, size = node_dim(x, 3);
  if (decoded->prim != PRIM_DEQUANTIZE || decoded->operands[decoded->operand_count - 1]->dtype != x->dtype ||
      size % PACKED_UNIT || !find_strided_view(x, cast, x->shape, &view) || strides[3] != 1)
    return false;
  side->packed = *ATTRS(PackedForm, decoded);
  int64_t group = side->packed.group_size;
  if (side->packed.format != PACKED_AFFINE || decoded->operands[1]->dtype != x->dtype ||
      group % PACKED_UNIT || (size | view.offset | strides[0] | strides[1] | strides[2]) % group)
    return false;
  for (int i = 0; i < MAX_PACKED_PARTS; i++) {
    Node *part = decoded->operands[i];
    int64_t per_group = node_dim(part, -1) / (node_dim(decoded, -1) / group);
    int64_t scaled[] = {strides[0] / group * per_group, strides[1] / group * per_group,
                        strides[2] / group * per_group, 1};
    *(i ? &side->more[i - 1] : &side->first) =
        build_as_strided(g, part, shape_with(g->cx, x->shape, 3, size / group * per_group), scaled,
                         view.offset / group * per_group);
  }
  return true;
}

Node *read_cache_in_place(Rewriter *rw, const Node *node) {
  static bool (*const finders[])(Graph *, Node *, Side *) = {
      [CACHE_APPENDED] = find_appended, [CACHE_PAGED] = find_paged, [CACHE_PACKED] = find_packed};
  if (!pass_enabled(rw->options, PASS_ATTENTION) || node->prim != PRIM_ATTENTION ||
      ATTRS(AttentionAttrs, node)->cache ||
      node_dim(node->operands[QUERIES], SEQUENCE_AXIS) >= rw->device->target.few_tokens ||
      !rw->device->backend->claims(rw->device, node))
    return NULL;
  for (int cache = CACHE_APPENDED; cache <= CACHE_PACKED; cache++) {
    Side k = {0}, v = {0};
    if (!finders[cache](rw->g, node->operands[KEYS], &k) ||
        !finders[cache](rw->g, node->operands[VALUES], &v) ||
        node_dim(k.first, SEQUENCE_AXIS) != node_dim(v.first, SEQUENCE_AXIS) ||
        k.packed.bits != v.packed.bits || k.packed.group_size != v.packed.group_size)
      continue;
    AttentionAttrs attrs = *ATTRS(AttentionAttrs, node);
    attrs.cache = (int8_t)cache;
    attrs.packed = k.packed;
    Node call = *node;
    call.attrs = &attrs;
    call.operands = NEW_ARRAY(rw->g->cx, Node *, node->operand_count + 2 * COUNT_OF(k.more));
    for (int i = 0; i < node->operand_count; i++)
      call.operands[i] = i == KEYS ? k.first : i == VALUES ? v.first : node->operands[i];
    for (size_t i = 0; i < COUNT_OF(k.more) && k.more[i]; i++) {
      call.operands[call.operand_count++] = k.more[i];
      call.operands[call.operand_count++] = v.more[i];
    }
    return graph_add(rw->g, call);
  }
  return NULL;
}
