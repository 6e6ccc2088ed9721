#include "cpu/products/plain_epilogue.h"

typedef struct {
  const Kernel *k;
  int64_t n;
  PlainEpilogue found;
} Matcher;

static bool is_float_map(const Instr *instr, Prim prim) {
  return instr->kind == INSTR_MAP && instr->prim == prim && instr->type == DT_FLOAT32;
}

static bool is_sums(const Kernel *k, const Instr *instr) {
  return instr->kind == INSTR_LOAD && core_of_sums(k->arguments[instr->argument].buffer) >= 0;
}

// False unless the array lies as the sums do, or is one row of them.
static bool read_rows(const Matcher *m, const Instr *access, PlainRows *rows) {
  if (!instr_has_argument(access) || is_sums(m->k, access) || access->stored != DT_FLOAT32 ||
      access->index.term_count || access->guard_count)
    return false;
  const int64_t *places = epilogue_sums(m->k)->index.strides;
  bool is_whole = true, is_row = true;
  for (int axis = 0; axis < m->k->axis_count; axis++) {
    is_whole &= access->index.strides[axis] == places[axis];
    is_row &= access->index.strides[axis] == (places[axis] < m->n ? places[axis] : 0);
  }
  *rows = (PlainRows){access->argument, access->index.offset, is_whole ? m->n : 0};
  return is_whole || is_row;
}

// `room` is how many more addends there may be.
static bool read_sum(Matcher *m, const Instr *sum, int room) {
  if (is_sums(m->k, sum)) return true;
  if (!room || !is_float_map(sum, PRIM_ADD)) return false;
  for (int i = 0; i < 2; i++) {
    PlainRows addend;
    if (!read_rows(m, &m->k->instrs[sum->operands[i]], &addend)) continue;
    if (!read_sum(m, &m->k->instrs[sum->operands[!i]], room - 1)) return false;
    m->found.addends[m->found.addend_count++] = addend;
    return true;
  }
  return false;
}

// The first operand, if the value is this op and its others are constants; otherwise NULL.
static const Instr *read_constants(const Kernel *k, const Instr *value, Prim prim, float *second,
                                   float *third) {
  if (!value || !is_float_map(value, prim)) return NULL;
  for (int i = 1; i < value->operand_count; i++) {
    const Instr *constant = &k->instrs[value->operands[i]];
    if (constant->kind != INSTR_CONSTANT) return NULL;
    *(i == 1 ? second : third) = constant->constant.f32;
  }
  return &k->instrs[value->operands[0]];
}

static const Instr *read_clip(const Kernel *k, const Instr *value, Activation *a) {
  return read_constants(k, read_constants(k, value, PRIM_MINIMUM, &a->high, &a->high), PRIM_MAXIMUM, &a->low,
                        &a->low);
}

// Gives what is activated.
static const Instr *read_activation(const Kernel *k, const Instr *value, Activation *a) {
  const Instr *y = read_constants(k, value, PRIM_MAXIMUM, &a->low, &a->low);
  if (y) return a->kind = ACTIVATION_FLOOR, y;
  if ((y = read_clip(k, value, a))) return a->kind = ACTIVATION_CLIP, y;
  for (int i = 0; i < 2 && is_float_map(value, PRIM_MULTIPLY); i++) {
    y = read_constants(k, read_clip(k, &k->instrs[value->operands[i]], a), PRIM_FMA, &a->slope, &a->offset);
    if (y == &k->instrs[value->operands[!i]]) return a->kind = ACTIVATION_GATE, y;
  }
  return value;
}

const PlainEpilogue *plain_epilogue(Context *cx, const Step *step) {
  const Kernel *k = step->kernel;
  const Instr *store = &k->instrs[k->instr_count - 1];
  Matcher m = {k, .n = node_dim(step->call, -1)};
  if (step->call->dtype != DT_FLOAT32 || k->sweep_count || step_cores(step) > 1 ||
      store->kind != INSTR_STORE || !read_rows(&m, store, &m.found.result))
    return NULL;
  for (const Instr *instr = k->instrs; instr < store; instr++)
    if (instr->kind == INSTR_STORE || instr->kind == INSTR_CHECK) return NULL;
  const Instr *sum = read_activation(k, &k->instrs[store->operands[0]], &m.found.activation);
  return read_sum(&m, sum, MOST_ADDENDS) ? COPY_ARRAY(cx, &m.found, 1) : NULL;
}

static FloatRows rows_from(const PlainRows *rows, const Span *arguments, int64_t row, int64_t column) {
  return (FloatRows){(float *)arguments[rows->argument].start + rows->offset + row * rows->pitch + column,
                     rows->pitch};
}

BlockFinish plain_finish(const PlainEpilogue *e, const Span *arguments, int64_t row, int64_t column) {
  BlockFinish finish = {rows_from(&e->result, arguments, row, column), .addend_count = e->addend_count,
                        .activation = e->activation};
  for (int i = 0; i < e->addend_count; i++)
    finish.addends[i] = rows_from(&e->addends[i], arguments, row, column);
  return finish;
}
