// Every matrix product becomes a CONTRACTION in the best form that the back end claims, or else is left to be
// decomposed: a multiply and a sum, which fusion makes a GEMV with any loader.
#include "compile/contraction.h"
#include "compile/passes/loaders.h"
#include "compile/passes/passes.h"
#include "graph/arithmetic.h"
#include "graph/packed/formats.h"

// Tensor cores truncate their sums, which shows in a float32 result of more terms than this.
#define MOST_TRUNCATED_TERMS 8192

typedef struct {
  Rewriter *rw;
  DType dtype; // of the operands as the graph has them
  DType result_type;
  Shape shape;
} Product;

// A 16-bit type that holds both operands exactly lets a float32 product use tensor cores.
static DType operand_type(const Product *p, const ContractionAttrs *attrs, Node *const *operands) {
  if (p->dtype != DT_FLOAT32 || node_dim(operands[0], -1) > MOST_TRUNCATED_TERMS) return p->dtype;
  if (operands[0]->dtype == DT_INT8) return p->dtype;
  DType x = attrs->x_format == PACKED_FP8 ? DT_BOOL : operands[0]->dtype, weights = attrs->rounding;
  bool fits_either = attrs->weights.format == PACKED_FP8 || attrs->weights.format == PACKED_NVFP4;
  if (weights == DT_BOOL && !fits_either)
    weights = attrs->weights.format == PACKED_PLAIN ? operands[1]->dtype : DT_FLOAT32;
  if (x == DT_BOOL || weights == DT_BOOL)
    return x != DT_BOOL ? x : weights != DT_BOOL ? weights : DT_BFLOAT16;
  return x == weights ? x : DT_FLOAT32;
}

static Node *add_if_claimed(const Product *p, ContractionAttrs attrs, Node **operands, int operand_count) {
  if (operands[0]->dtype == DT_UINT8) attrs.x_format = PACKED_FP8;
  attrs.operand_type = operand_type(p, &attrs, operands);
  Node node = {.prim = PRIM_CONTRACTION,
               .dtype = p->result_type,
               .shape = p->shape,
               .operand_count = operand_count,
               .operands = operands,
               WITH_ATTRS(attrs)};
  const Device *device = p->rw->device;
  return device->backend->claims(device, &node) ? graph_add(p->rw->g, node) : NULL;
}

// The parts of weights that need no index, with the product's batch axes.
static Node *with_batch(const Product *p, const Loader *loader, Node *part) {
  Graph *g = p->rw->g;
  int rank = p->shape.rank;
  Shape shape = shape_with(g->cx, shape_with(g->cx, p->shape, rank - 2, node_dim(part, 1)), rank - 1,
                           node_dim(part, 2));
  part = build_reshape(g, part, shape);
  return loader->form.format == PACKED_PLAIN && loader->is_transposed ? build_matrix_transpose(g, part)
                                                                      : part;
}

static Node *contract_loaded(const Product *p, Node *x, const Loader *loader) {
  Graph *g = p->rw->g;
  ContractionAttrs attrs = {.weights = loader->form, .rounding = loader->rounding};
  attrs.is_transposed = loader->is_transposed && (loader->experts || loader->form.format != PACKED_PLAIN);
  Node *operands[MAX_CONTRACTION_OPERANDS], *places = NULL;
  int count = 1;
  for (int i = 0; i < packed_info[loader->form.format].part_count; i++)
    operands[count++] = loader->experts ? loader->parts[i] : with_batch(p, loader, loader->parts[i]);
  if (loader->experts) {
    attrs.grouping = GROUPING_EXPERTS;
    operands[count++] = build_reshape(g, loader->experts, matrix_batch(x));
    Node *source = before_gather(g, x, &places);
    if (source) x = source, operands[count++] = places, attrs.gathers_x = true;
  }
  operands[0] = before_exact_casts(g, x);
  Node *product = add_if_claimed(p, attrs, operands, count);
  if (product || operands[0] == x) return product;
  operands[0] = x;
  return add_if_claimed(p, attrs, operands, count);
}

// Weights on the left make the transpose of a product with weights on the right.
static Node *contract_packed(const Product *p, Node *a, Node *b) {
  Graph *g = p->rw->g;
  Loader loader;
  if (trace_loader(g, b, &loader)) return contract_loaded(p, a, &loader);
  if (!trace_loader(g, a, &loader)) return NULL;
  loader.is_transposed = !loader.is_transposed;
  int rank = p->shape.rank;
  Product turned = *p;
  turned.shape =
      shape_with(g->cx, shape_with(g->cx, p->shape, rank - 2, node_dim(b, -1)), rank - 1, node_dim(a, -2));
  Node *product = contract_loaded(&turned, build_matrix_transpose(g, b), &loader);
  return product ? build_matrix_transpose(g, product) : NULL;
}

static Node *contract_uncast(const Product *p, Node *a, Node *b) {
  Node *operands[] = {before_exact_casts(p->rw->g, a), before_exact_casts(p->rw->g, b)};
  if (operands[0] == a && operands[1] == b) return NULL;
  ContractionAttrs attrs = {.weights.format = operands[1]->dtype == DT_UINT8 ? PACKED_FP8 : PACKED_PLAIN};
  return add_if_claimed(p, attrs, operands, 2);
}

static Node *contract_bytes(const Product *p, Node *a, Node *b) {
  if (!p->rw->device->target.multiplies_int8) return NULL;
  Node *operands[] = {before_int8_cast(p->rw->g, a), before_int8_cast(p->rw->g, b)};
  return operands[0] && operands[1] ? add_if_claimed(p, (ContractionAttrs){0}, operands, 2) : NULL;
}

static Node *contract(const Product *p, Node *a, Node *b) {
  const Rewriter *rw = p->rw;
  if (pass_enabled(rw->options, PASS_PACKED_WEIGHTS) && dtype_widens_to_float32(p->dtype)) {
    Node *product = contract_bytes(p, a, b);
    if (!product) product = contract_packed(p, a, b);
    if (product || (product = contract_uncast(p, a, b))) return product;
  }
  bool is_gemv = pass_enabled(rw->options, PASS_FUSE) && node_dim(a, -2) <= rw->device->target.gemv_rows;
  if (is_gemv && is_decoded(b)) return NULL;
  return add_if_claimed(p, (ContractionAttrs){0}, (Node *[]){a, b}, 2);
}

Node *form_contraction(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  Product p = {rw, node->dtype, node->dtype, node->shape};
  if (node->prim == PRIM_SEGMENTED_MATMUL)
    return add_if_claimed(&p, (ContractionAttrs){.grouping = GROUPING_SEGMENTS}, node->operands, 3);
  if (node->prim == PRIM_BLOCK_MATMUL)
    return add_if_claimed(&p,
                          (ContractionAttrs){.grouping = GROUPING_BLOCKS,
                                             .block = (int16_t)ATTRS(BlockMatmulAttrs, node)->block},
                          node->operands, 3);
  const MatmulAttrs *attrs = node->attrs;
  if (node->operand_count > 2 || attrs->alpha != 1) p.result_type = dtype_widened(node->dtype);
  Node *y = contract(&p, node->operands[0], node->operands[1]);
  if (!y) return NULL;
  y = times(g, y, attrs->alpha);
  if (node->operand_count > 2)
    y = build_add(g, y, times(g, build_widened(g, node->operands[2]), attrs->beta));
  return build_narrowed(g, y, node->dtype);
}
