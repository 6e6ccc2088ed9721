#include "compile/contraction.h"

#include "graph/packed/formats.h"

WindowAttrs window_attrs(const Node *node) {
  if (node->prim == PRIM_CONTRACTION) return ATTRS(ContractionAttrs, node)->windows;
  WindowAttrs windows = {node->shape.rank - 2, .filter = *ATTRS(ConvolutionAttrs, node)};
  for (int i = 0; i < windows.axes; i++) {
    windows.taps[i] = node_dim(node->operands[1], i + 1);
    windows.outputs[i] = node_dim(node, i + 1);
  }
  return windows;
}

Contraction contraction_of(const Node *node) {
  const ContractionAttrs *attrs = node->attrs;
  Contraction c = {.attrs = attrs,
                   .batch = shape_size((Shape){node->shape.rank - 2, node->shape.dims}),
                   .m = node_dim(node, -2),
                   .n = node_dim(node, -1),
                   .k = node_dim(node->operands[CONTRACTION_X], -1),
                   .part_count = packed_info[attrs->weights.format].part_count};
  if (attrs->windows.axes) c.k = node_dim(node->operands[CONTRACTION_WEIGHTS], -2);
  if (attrs->grouping != GROUPING_NONE) c.groups = CONTRACTION_WEIGHTS + c.part_count;
  if (attrs->gathers_x) c.x_places = c.groups + 1;
  return c;
}

bool is_block_bounds(const Node *node, int operand) {
  Contraction c = contraction_of(node);
  return c.attrs->grouping == GROUPING_BLOCKS && operand == c.groups;
}

bool has_dense_blocks(const Layout *bounds) {
  int64_t stride = 1;
  for (int axis = bounds->shape.rank - 1; axis >= bounds->shape.rank - 3;
       stride *= bounds->shape.dims[axis--])
    if (bounds->shape.dims[axis] > 1 && bounds->strides[axis] != stride) return false;
  return true;
}

static bool loads_sums(const Kernel *k, const Instr *instr) {
  return instr->kind == INSTR_LOAD && core_of_sums(k->arguments[instr->argument].buffer) >= 0;
}

const Instr *epilogue_sums(const Kernel *k) {
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (loads_sums(k, instr)) return instr;
  return NULL;
}

EpilogueKind epilogue_kind(const Step *step) {
  const Kernel *k = step->kernel;
  if (!k->sweep_count) return EPILOGUE_POINTWISE;
  bool is_within_row = epilogue_sums(k)->index.strides[k->outer_count] < node_dim(step->call, -1);
  return is_within_row ? EPILOGUE_REDUCES_N : EPILOGUE_REDUCES_M;
}

typedef struct {
  const Kernel *k;
  int64_t m, n;
  LinearEpilogue *linear;
} Matcher;

// False unless one stride steps through each of the three axes.
static bool read_matrix(const Matcher *m, const Instr *access, EpilogueMatrix *matrix) {
  if (access->index.term_count || access->guard_count) return false;
  const int64_t *places = epilogue_sums(m->k)->index.strides, *strides = access->index.strides;
  *matrix = (EpilogueMatrix){access->argument, access->stored, access->index.offset, .factor = 1};
  for (int round = 0; round < 2; round++)
    for (int axis = 0; axis < m->k->axis_count; axis++) {
      int64_t place = places[axis], unit = place < m->n ? 1 : place < m->m * m->n ? m->n : m->m * m->n;
      int64_t *stride = place < m->n          ? &matrix->column_stride
                        : place < m->m * m->n ? &matrix->row_stride
                                              : &matrix->batch_stride;
      if (place == unit) *stride = strides[axis];
      if (round && strides[axis] != place / unit * *stride) return false;
    }
  return true;
}

// A library does not read what it multiplies by zero, and so would lose NaNs.
static bool add_load(const Matcher *m, ValueId value, double factor) {
  const Instr *load = &m->k->instrs[value];
  LinearEpilogue *linear = m->linear;
  if (load->kind != INSTR_LOAD || factor == 0) return false;
  if (loads_sums(m->k, load)) {
    bool is_first = linear->alpha == 0;
    linear->alpha = factor;
    return is_first;
  }
  if (linear->addend_count == COUNT_OF(linear->addends)) return false;
  EpilogueMatrix *addend = &linear->addends[linear->addend_count++];
  if (!read_matrix(m, load, addend)) return false;
  addend->factor = factor;
  return true;
}

static bool add_product(const Matcher *m, const ValueId *factors) {
  int at = m->k->instrs[factors[0]].kind != INSTR_CONSTANT;
  const Instr *constant = &m->k->instrs[factors[at]];
  return constant->kind == INSTR_CONSTANT && dtype_is_float(constant->type) &&
         add_load(m, factors[1 - at], scalar_to_double(constant->type, constant->constant));
}

static bool add_terms(const Matcher *m, ValueId value) {
  const Instr *instr = &m->k->instrs[value];
  if (instr->kind != INSTR_MAP) return add_load(m, value, 1);
  switch (instr->prim) {
  case PRIM_ADD: return add_terms(m, instr->operands[0]) && add_terms(m, instr->operands[1]);
  case PRIM_MULTIPLY: return add_product(m, instr->operands);
  case PRIM_FMA: return add_product(m, instr->operands) && add_terms(m, instr->operands[2]);
  default: return false;
  }
}

bool epilogue_is_linear(const Step *step, LinearEpilogue *linear) {
  const Kernel *k = step->kernel;
  const Instr *store = &k->instrs[k->instr_count - 1];
  if (k->sweep_count || step_cores(step) > 1 || store->kind != INSTR_STORE || kernel_has(k, INSTR_CHECK))
    return false;
  for (const Instr *instr = k->instrs; instr < store; instr++)
    if (instr->kind == INSTR_STORE) return false;
  *linear = (LinearEpilogue){0};
  Matcher m = {k, node_dim(step->call, -2), node_dim(step->call, -1), linear};
  return read_matrix(&m, store, &linear->result) && add_terms(&m, store->operands[0]) && linear->alpha != 0;
}
