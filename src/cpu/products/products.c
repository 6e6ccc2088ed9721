#include "cpu/calls/calls.h"
#include "cpu/products/methods.h"
#include "cpu/products/operands.h"
#include "cpu/products/panel_grid.h"

// With more rows to a matrix, packing them costs less than decoding the weights for each band.
#define MOST_BANDED_ROWS MAX_PANEL_ROWS
#define MOST_ROWS_BESIDE_TILES 24
// Likewise for plain weights.
#define MOST_FLOAT32_ROWS 10
#define MOST_16_BIT_ROWS 24
#define MOST_PLAIN_ROWS_BESIDE_TILES 6
// Of channels that run as depthwise filters do.
#define LARGEST_SMALL_GROUP 8

static bool has_tiles(const Contraction *c) {
  const DotProduct *dots = dot_product_for(c->attrs->operand_type);
  return dots && dots->has_tiles;
}

static const ProductMethod *method_of(const Node *node) {
  Contraction c = contraction_of(node);
  bool is_depthwise = c.attrs->windows.filter.groups > c.batch;
  if (c.attrs->grouping == GROUPING_BLOCKS) return &panel_method;
  if (c.attrs->windows.axes) return is_depthwise ? ISA_PICK(depthwise_method) : &panel_method;
  return c.m <= (has_tiles(&c) ? MOST_ROWS_BESIDE_TILES : MOST_BANDED_ROWS) && band_method.claims(node)
             ? &band_method
             : &panel_method;
}

bool product_claims(const Node *node) {
  Contraction c = contraction_of(node);
  if (!c.attrs->windows.axes) return method_of(node)->claims(node);
  int64_t groups = c.attrs->windows.filter.groups;
  if (c.batch == groups) return true;
  return c.n == node_dim(node->operands[CONTRACTION_X], -1) &&
         min64(isa_lanes(), LARGEST_SMALL_GROUP) % (c.n / groups) == 0;
}

bool product_accepts(const Node *node, int operand, const Layout *layout) {
  if (ATTRS(ContractionAttrs, node)->windows.axes)
    return operand != CONTRACTION_X || layout_dim(layout, -1) == 1 || stride_from_end(layout, 1) == 1;
  if (is_block_bounds(node, operand)) return has_dense_blocks(layout);
  return operand > contraction_of(node).part_count || method_of(node)->accepts(node, operand, layout);
}

bool product_takes_epilogue(const Node *node, int cores, EpilogueKind kind) {
  if (cores > 2) return false; // more would only save launches
  if (method_of(node) == &band_method) return kind == EPILOGUE_POINTWISE;
  if (ATTRS(ContractionAttrs, node)->windows.axes) return false;
  // Few rows have few sums to save, and large weights stream faster one matrix at a time.
  Contraction c = contraction_of(node);
  if (cores > 1 && c.m < MOST_GROUP_LINES && c.n * c.k > OWN_CACHE_BYTES) return false;
  return kind == EPILOGUE_POINTWISE || grid_reduces(node, kind);
}

// Each panel along the reduced axis is a part.
int64_t product_parts(const Step *step) {
  PanelGrid grid = choose_grid(step);
  return grid.kind == EPILOGUE_REDUCES_N ? grid.column_panels : grid.row_panels;
}

// Only the step shows how plain weights lie.
static bool streams_plain_rows(const Step *step, const Contraction *c) {
  bool is_float32 = step->operands[CONTRACTION_WEIGHTS].dtype == DT_FLOAT32;
  int64_t most = has_tiles(c) ? MOST_PLAIN_ROWS_BESIDE_TILES
                 : is_float32 ? MOST_FLOAT32_ROWS
                              : MOST_16_BIT_ROWS;
  return c->m <= most && c->k >= LEAST_PLAIN_DEPTH && c->attrs->grouping == GROUPING_NONE &&
         !c->attrs->windows.axes && c->attrs->x_format == PACKED_PLAIN &&
         epilogue_kind(step) == EPILOGUE_POINTWISE && has_plain_rows(step);
}

const Product *product_lower(Context *cx, Step *step) {
  Product common = {method_of(step->call), contraction_of(step->call), .cores = step_cores(step)};
  if (streams_plain_rows(step, &common.c)) common.method = &band_method;
  if (common.c.attrs->windows.axes) common.windows = describe_windows(cx, step);
  return common.method->lower(cx, step, common);
}

void product_prepack(const Product *product, const Layout *layout, const void *weights, float *to) {
  product->method->prepack(product, layout, weights, to);
}

void product_run(const Product *product, const Call *call, const Span *arguments,
                 const float *const *prepacked) {
  product->method->run(&(ProductRun){product, call, arguments, prepacked});
}
