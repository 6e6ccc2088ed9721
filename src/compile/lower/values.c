// The instructions that give one element of a node. The recursion is as deep as a kernel is long, no more.
#include "compile/lower/draft.h"

const Index *per_row(Draft *d, const Index *index) {
  Indexes *all = &d->f->indexes;
  if (index_independent(index, d->inner)) return index;
  return index_substitute(all, index, index_position_without(all, d->inner, d->group->size));
}

static ValueId draft_load(Draft *d, const Node *node, const Index *index) {
  DType type = dtype_widened(node->dtype);
  Instr load = {.kind = INSTR_LOAD,
                .type = type,
                .stored = node->dtype,
                .argument = draft_argument(d, storage_resolve(facts_of(d->f, node)->storage)->id)};
  return draft_access(d, (DraftInstr){.instr = load, .exact_in = type == node->dtype ? DT_BOOL : node->dtype},
                      index);
}

static ValueId draft_sums(Draft *d, const Node *contraction) {
  Instr load = {.kind = INSTR_LOAD,
                .type = dtype_widened(contraction->dtype),
                .stored = contraction->dtype,
                .argument = draft_argument(d, sums_of_core(contraction != d->group->call))};
  return draft_access(d, (DraftInstr){.instr = load}, whole_index(d->f, d->group->size));
}

static ValueId draft_cast(Draft *d, ValueId value, DType from, DType to) {
  DType type = dtype_widened(to);
  value = draft_convert(d, value, type);
  if (!dtype_is_inexact(from) || !dtype_is_integer(to) || type == to) return value;
  value = draft_binary(d, PRIM_MAXIMUM, value, draft_constant(d, to, reducer_identity(REDUCER_MAX, to)));
  return draft_binary(d, PRIM_MINIMUM, value, draft_constant(d, to, reducer_identity(REDUCER_MIN, to)));
}

// A huge unsigned index turns negative here, and so fails as it should.
static ValueId draft_check(Draft *d, const Node *node, ValueId value) {
  const CheckIndexAttrs *attrs = node->attrs;
  DType given = node->operands[0]->dtype, type = dtype_size(given) == 8 ? DT_INT64 : node->dtype;
  value = draft_convert(d, value, type);
  if (attrs->wraps && dtype_is_signed(given)) {
    ValueId is_negative = draft_binary(d, PRIM_LESS, value, draft_integer(d, type, 0));
    value = draft_select(d, is_negative,
                         draft_binary(d, PRIM_ADD, value, draft_integer(d, type, attrs->extent)), value);
  }
  Instr check = {.kind = INSTR_CHECK,
                 .type = type,
                 .operand_count = 1,
                 .operands = {value},
                 .extent = attrs->extent,
                 .fault = facts_of(d->f, node)->fault};
  return draft_convert(d, draft_add(d, (DraftInstr){.instr = check}), node->dtype);
}

static ValueId negated(Draft *d, ValueId value) {
  Instr instr = d->instrs.items[value].instr;
  if (instr.kind == INSTR_CONSTANT)
    return draft_constant(d, instr.type, scalar_apply(PRIM_NEGATIVE, instr.type, &instr.constant));
  return draft_map(d, PRIM_NEGATIVE, instr.type, false, 1, &value);
}

static void draft_factors(Draft *d, const Node *product, const Index *index, ValueId *factors) {
  factors[0] = draft_value(d, product->operands[0], index);
  factors[1] = draft_value(d, product->operands[product->operand_count - 1], index);
  PUSH(d->f->scratch, &d->members, product);
}

static ValueId draft_fma(Draft *d, const Node *sum, int at, const Index *index) {
  ValueId operands[3];
  draft_factors(d, sum->operands[at], index, operands);
  operands[2] = draft_value(d, sum->operands[1 - at], index);
  if (sum->prim == PRIM_SUBTRACT) {
    int sign_at = at == 0 ? 2 : d->instrs.items[operands[1]].instr.kind == INSTR_CONSTANT;
    operands[sign_at] = negated(d, operands[sign_at]);
  }
  return draft_map(d, PRIM_FMA, dtype_widened(sum->dtype), false, 3, operands);
}

static ValueId draft_elementwise(Draft *d, const Node *node, const Index *index) {
  for (int i = 0; i < node->operand_count; i++)
    if (facts_of(d->f, node->operands[i])->is_contracted) return draft_fma(d, node, i, index);
  ValueId operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++) operands[i] = draft_value(d, node->operands[i], index);
  if (node->prim == PRIM_ASTYPE) return draft_cast(d, operands[0], node->operands[0]->dtype, node->dtype);
  if (node->prim == PRIM_CHECK_INDEX) return draft_check(d, node, operands[0]);
  return draft_map(d, node->prim, dtype_widened(node->dtype), facts_of(d->f, node)->is_relaxed,
                   node->operand_count, operands);
}

static ValueId draft_sweep(Draft *d, const Node *node, const Index *index) {
  Instr sweep = {.type = dtype_widened(node->operands[0]->dtype), .operand_count = 1};
  if (node->prim == PRIM_SCAN) {
    sweep.kind = INSTR_SCAN;
    sweep.reducer = ATTRS(ScanAttrs, node)->reducer;
    sweep.operands[0] = draft_value(d, node->operands[0], index);
    return draft_add(d, (DraftInstr){.instr = sweep});
  }
  const ReduceAttrs *attrs = node->attrs;
  Access access;
  node_accesses(&d->f->indexes, node, per_row(d, index), d->inner, &access);
  sweep.kind = INSTR_REDUCE;
  sweep.reducer = attrs->reducer;
  sweep.operands[0] = draft_value(d, access.node, access.index);
  if (reducer_takes_position(attrs->reducer))
    sweep.operands[sweep.operand_count++] = draft_index(d, d->inner, DT_UINT32);
  Instr field = {.kind = INSTR_FIELD,
                 .type = dtype_widened(node->dtype),
                 .operand_count = 1,
                 .operands = {draft_add(d, (DraftInstr){.instr = sweep})},
                 .field = attrs->field};
  return draft_add(d, (DraftInstr){.instr = field});
}

static ValueId draft_unrolled(Draft *d, const Node *reduce, const Index *index) {
  Access accesses[MAX_UNROLLED];
  int count = node_accesses(&d->f->indexes, reduce, index, NULL, accesses);
  Reducer reducer = ATTRS(ReduceAttrs, reduce)->reducer;
  const Node *x = reduce->operands[0];
  if (facts_of(d->f, x)->is_contracted) {
    DType type = dtype_widened(x->dtype);
    ValueId operands[3] = {[2] = draft_integer(d, type, 0)};
    for (int i = 0; i < count; i++) {
      draft_factors(d, x, accesses[i].index, operands);
      operands[2] = draft_map(d, PRIM_FMA, type, false, 3, operands);
    }
    return operands[2];
  }
  ValueId value = draft_value(d, x, accesses[0].index);
  for (int i = 1; i < count; i++)
    value = draft_binary(d, reducer_info[reducer].combine, value, draft_value(d, x, accesses[i].index));
  // A sum starts from +0, which shows when all its terms are -0.
  bool may_be_negative_zero = reducer == REDUCER_SUM && dtype_is_inexact(x->dtype);
  return may_be_negative_zero ? draft_binary(d, PRIM_ADD, value, draft_integer(d, value_type(d, value), 0))
                              : value;
}

// A load is zero wherever its guards fail, so padding it with zeros takes no select.
static bool is_zero_outside(const Draft *d, ValueId piece, ValueId inside, ValueId otherwise) {
  const DraftInstr *load = &d->instrs.items[piece], *condition = &d->instrs.items[inside];
  const Instr *zero = &d->instrs.items[otherwise].instr;
  if (load->instr.kind != INSTR_LOAD || zero->kind != INSTR_CONSTANT || zero->constant.u64 != 0) return false;
  int shared = 0;
  for (int i = 0; i < condition->instr.guard_count; i++)
    for (int j = 0; j < load->instr.guard_count; j++)
      shared += condition->guards[i].of == load->guards[j].of &&
                condition->guards[i].extent == load->guards[j].extent;
  return shared == condition->instr.guard_count;
}

static ValueId draft_picked(Draft *d, const Node *node, const Index *index) {
  Access *accesses = NEW_ARRAY(d->f->scratch, Access, node->operand_count);
  int count = node_accesses(&d->f->indexes, node, index, NULL, accesses);
  // For a gather this is its index, which must be checked even if a broadcast ignores it.
  ValueId value = draft_value(d, accesses[count - 1].node, accesses[count - 1].index);
  if (node->prim == PRIM_GATHER) return draft_value(d, accesses[0].node, accesses[0].index);
  for (int i = count - 2; i >= 0; i--) {
    ValueId piece = draft_value(d, accesses[i].node, accesses[i].index);
    ValueId inside = draft_inside(d, accesses[i].bounds, accesses[i].bound_count);
    value = is_zero_outside(d, piece, inside, value) ? piece : draft_select(d, inside, piece, value);
  }
  return value;
}

static ValueId draft_computed(Draft *d, const Node *node, const Index *index) {
  if (node->prim == PRIM_CONSTANT)
    return draft_constant(d, node->dtype, scalar_load(node->dtype, constant_data(node)));
  PUSH(d->f->scratch, &d->members, node);
  ValueId value;
  switch (node_kind(node)) {
  case KIND_SOURCE: return draft_index(d, index, node->dtype);
  case KIND_VIEW: return draft_value(d, node->operands[0], view_index(&d->f->indexes, node, index));
  case KIND_PICK: return draft_picked(d, node, index);
  case KIND_CONTRACTION: value = draft_sums(d, node); break;
  case KIND_MAP: value = draft_elementwise(d, node, index); break;
  default: value = is_sweep(d->f, node) ? draft_sweep(d, node, index) : draft_unrolled(d, node, index);
  }
  return facts_of(d->f, node)->stays_wide ? value : draft_narrow(d, value, node->dtype);
}

ValueId draft_value(Draft *d, const Node *node, const Index *index) {
  const void *key[] = {node, index};
  const ValueId *known = map_get(&d->values, key, sizeof key);
  if (known) return *known;
  const NodeFacts *facts = facts_of(d->f, node);
  bool is_loaded = facts->is_loaded && !(facts->host && group_resolve(facts->host) == d->group);
  ValueId value = is_loaded ? draft_load(d, node, index) : draft_computed(d, node, index);
  *map_slot(d->f->scratch, &d->values, key, sizeof key) = COPY_ARRAY(d->f->scratch, &value, 1);
  return value;
}
