// The instructions that give one element of a node. The recursion is as deep as a kernel is long, no more.
#include "compile/lower/builder.h"

const Index *per_row(KernelBuilder *kb, const Index *index) {
  Indexes *all = &kb->f->indexes;
  if (index_independent(index, kb->inner)) return index;
  return index_substitute(all, index, index_position_without(all, kb->inner, kb->group->size));
}

static ValueId builder_load(KernelBuilder *kb, const Node *node, const Index *index) {
  DType type = dtype_widened(node->dtype);
  Instr load = {.kind = INSTR_LOAD,
                .type = type,
                .stored = node->dtype,
                .argument = builder_argument(kb, storage_resolve(facts_of(kb->f, node)->storage)->id)};
  return builder_access(
      kb, (PendingInstr){.instr = load, .exact_in = type == node->dtype ? DT_BOOL : node->dtype}, index);
}

static ValueId builder_sums(KernelBuilder *kb, const Node *contraction) {
  int core = 0;
  while (kb->group->cores[core] != contraction) core++;
  Instr load = {.kind = INSTR_LOAD,
                .type = dtype_widened(contraction->dtype),
                .stored = contraction->dtype,
                .argument = builder_argument(kb, sums_of_core(core))};
  return builder_access(kb, (PendingInstr){.instr = load}, whole_index(kb->f, kb->group->size));
}

static ValueId builder_cast(KernelBuilder *kb, ValueId value, DType from, DType to) {
  DType type = dtype_widened(to);
  value = builder_convert(kb, value, type);
  if (!dtype_is_inexact(from) || !dtype_is_integer(to) || type == to) return value;
  value =
      builder_binary(kb, PRIM_MAXIMUM, value, builder_constant(kb, to, reducer_identity(REDUCER_MAX, to)));
  return builder_binary(kb, PRIM_MINIMUM, value, builder_constant(kb, to, reducer_identity(REDUCER_MIN, to)));
}

// A huge unsigned index turns negative here, and so fails as it should.
static ValueId builder_check(KernelBuilder *kb, const Node *node, ValueId value) {
  const CheckIndexAttrs *attrs = node->attrs;
  DType given = node->operands[0]->dtype, type = dtype_size(given) == 8 ? DT_INT64 : node->dtype;
  value = builder_convert(kb, value, type);
  if (attrs->wraps && dtype_is_signed(given)) {
    ValueId is_negative = builder_binary(kb, PRIM_LESS, value, builder_integer(kb, type, 0));
    value =
        builder_select(kb, is_negative,
                       builder_binary(kb, PRIM_ADD, value, builder_integer(kb, type, attrs->extent)), value);
  }
  Instr check = {.kind = INSTR_CHECK,
                 .type = type,
                 .operand_count = 1,
                 .operands = {value},
                 .extent = attrs->extent,
                 .fault = facts_of(kb->f, node)->fault};
  return builder_convert(kb, builder_add(kb, (PendingInstr){.instr = check}), node->dtype);
}

static ValueId negated(KernelBuilder *kb, ValueId value) {
  Instr instr = kb->instrs.items[value].instr;
  if (instr.kind == INSTR_CONSTANT)
    return builder_constant(kb, instr.type, scalar_apply(PRIM_NEGATIVE, instr.type, &instr.constant));
  return builder_map(kb, PRIM_NEGATIVE, instr.type, ACCURACY_FULL, 1, &value);
}

static void builder_factors(KernelBuilder *kb, const Node *product, const Index *index, ValueId *factors) {
  factors[0] = builder_value(kb, product->operands[0], index);
  factors[1] = builder_value(kb, product->operands[product->operand_count - 1], index);
  PUSH(kb->f->scratch, &kb->members, product);
}

static ValueId builder_fma(KernelBuilder *kb, const Node *sum, int at, const Index *index) {
  ValueId operands[3];
  builder_factors(kb, sum->operands[at], index, operands);
  operands[2] = builder_value(kb, sum->operands[1 - at], index);
  if (sum->prim == PRIM_SUBTRACT) {
    int sign_at = at == 0 ? 2 : kb->instrs.items[operands[1]].instr.kind == INSTR_CONSTANT;
    operands[sign_at] = negated(kb, operands[sign_at]);
  }
  return builder_map(kb, PRIM_FMA, dtype_widened(sum->dtype), ACCURACY_FULL, 3, operands);
}

static ValueId builder_elementwise(KernelBuilder *kb, const Node *node, const Index *index) {
  for (int i = 0; i < node->operand_count; i++)
    if (facts_of(kb->f, node->operands[i])->is_contracted) return builder_fma(kb, node, i, index);
  ValueId operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++) operands[i] = builder_value(kb, node->operands[i], index);
  if (node->prim == PRIM_ASTYPE) return builder_cast(kb, operands[0], node->operands[0]->dtype, node->dtype);
  if (node->prim == PRIM_CHECK_INDEX) return builder_check(kb, node, operands[0]);
  return builder_map(kb, node->prim, dtype_widened(node->dtype), facts_of(kb->f, node)->accuracy,
                     node->operand_count, operands);
}

static ValueId builder_sweep(KernelBuilder *kb, const Node *node, const Index *index) {
  Instr sweep = {.type = dtype_widened(node->operands[0]->dtype), .operand_count = 1};
  if (node->prim == PRIM_SCAN) {
    sweep.kind = INSTR_SCAN;
    sweep.reducer = ATTRS(ScanAttrs, node)->reducer;
    sweep.operands[0] = builder_value(kb, node->operands[0], index);
    return builder_add(kb, (PendingInstr){.instr = sweep});
  }
  const ReduceAttrs *attrs = node->attrs;
  Access access;
  node_accesses(&kb->f->indexes, node, per_row(kb, index), kb->inner, &access);
  sweep.kind = INSTR_REDUCE;
  sweep.reducer = attrs->reducer;
  sweep.operands[0] = builder_value(kb, access.node, access.index);
  if (reducer_takes_position(attrs->reducer))
    sweep.operands[sweep.operand_count++] = builder_index(kb, kb->inner, DT_UINT32);
  Instr field = {.kind = INSTR_FIELD,
                 .type = dtype_widened(node->dtype),
                 .operand_count = 1,
                 .operands = {builder_add(kb, (PendingInstr){.instr = sweep})},
                 .field = attrs->field};
  return builder_add(kb, (PendingInstr){.instr = field});
}

static ValueId builder_unrolled(KernelBuilder *kb, const Node *reduce, const Index *index) {
  Access accesses[MAX_ACCESSES];
  int count = node_accesses(&kb->f->indexes, reduce, index, NULL, accesses);
  Reducer reducer = ATTRS(ReduceAttrs, reduce)->reducer;
  const Node *x = reduce->operands[0];
  if (facts_of(kb->f, x)->is_contracted) {
    DType type = dtype_widened(x->dtype);
    ValueId operands[3] = {[2] = builder_integer(kb, type, 0)};
    for (int i = 0; i < count; i++) {
      builder_factors(kb, x, accesses[i].index, operands);
      operands[2] = builder_map(kb, PRIM_FMA, type, ACCURACY_FULL, 3, operands);
    }
    return operands[2];
  }
  ValueId value = builder_value(kb, x, accesses[0].index);
  for (int i = 1; i < count; i++)
    value = builder_binary(kb, reducer_info[reducer].combine, value, builder_value(kb, x, accesses[i].index));
  // A sum starts from +0, which shows when all its terms are -0.
  bool may_be_negative_zero = reducer == REDUCER_SUM && dtype_is_inexact(x->dtype);
  return may_be_negative_zero
             ? builder_binary(kb, PRIM_ADD, value, builder_integer(kb, value_type(kb, value), 0))
             : value;
}

static bool has_terms(const Index *affine) {
  for (int i = 0; i < affine->count; i++)
    if (affine->terms[i].kind == ATOM_VALUE) return true;
  return false;
}

static bool can_fill(const KernelBuilder *kb, const PendingInstr *load, ValueId constant) {
  for (int i = 0; i < load->instr.guard_count; i++)
    if (has_terms(load->guards[i].of)) return false;
  return kb->f->device->target.fills_loads && !has_terms(load->index) &&
         (load->instr.type == load->instr.stored || is_exact_in(kb, constant, load->instr.stored));
}

// A load gives a constant wherever its guards fail, so padding it with one takes no select.
static ValueId builder_padded(KernelBuilder *kb, ValueId inside, ValueId piece, ValueId otherwise) {
  PendingInstr load = kb->instrs.items[piece];
  const PendingInstr *condition = &kb->instrs.items[inside];
  const Instr *fill = &kb->instrs.items[otherwise].instr;
  int shared = 0;
  for (int i = 0; i < condition->instr.guard_count; i++)
    for (int j = 0; j < load.instr.guard_count; j++)
      shared += condition->guards[i].of == load.guards[j].of &&
                condition->guards[i].extent == load.guards[j].extent;
  if (load.instr.kind == INSTR_LOAD && fill->kind == INSTR_CONSTANT &&
      shared == condition->instr.guard_count) {
    if (fill->constant.u64 == load.instr.constant.u64) return piece;
    load.instr.constant = fill->constant;
    if (shared == load.instr.guard_count && can_fill(kb, &load, otherwise)) return builder_add(kb, load);
  }
  return builder_select(kb, inside, piece, otherwise);
}

static ValueId builder_picked(KernelBuilder *kb, const Node *node, const Index *index) {
  Access *accesses = NEW_ARRAY(kb->f->scratch, Access, node->operand_count);
  int count = node_accesses(&kb->f->indexes, node, index, NULL, accesses);
  // For a gather this is its index, which must be checked even if a broadcast ignores it.
  ValueId value = builder_value(kb, accesses[count - 1].node, accesses[count - 1].index);
  if (node->prim == PRIM_GATHER) return builder_value(kb, accesses[0].node, accesses[0].index);
  for (int i = count - 2; i >= 0; i--) {
    ValueId piece = builder_value(kb, accesses[i].node, accesses[i].index);
    ValueId inside = builder_inside(kb, accesses[i].bounds, accesses[i].bound_count);
    value = builder_padded(kb, inside, piece, value);
  }
  return value;
}

static ValueId builder_computed(KernelBuilder *kb, const Node *node, const Index *index) {
  if (node->prim == PRIM_CONSTANT)
    return builder_constant(kb, node->dtype, scalar_load(node->dtype, constant_data(node)));
  PUSH(kb->f->scratch, &kb->members, node);
  ValueId value;
  switch (node_kind(node)) {
  case KIND_SOURCE: return builder_index(kb, index, node->dtype);
  case KIND_VIEW: return builder_value(kb, node->operands[0], view_index(&kb->f->indexes, node, index));
  case KIND_PICK: return builder_picked(kb, node, index);
  case KIND_CONTRACTION: value = builder_sums(kb, node); break;
  case KIND_MAP: value = builder_elementwise(kb, node, index); break;
  default: value = is_sweep(kb->f, node) ? builder_sweep(kb, node, index) : builder_unrolled(kb, node, index);
  }
  return facts_of(kb->f, node)->stays_wide ? value : builder_narrow(kb, value, node->dtype);
}

ValueId builder_value(KernelBuilder *kb, const Node *node, const Index *index) {
  const void *key[] = {node, index};
  const ValueId *known = map_get(&kb->values, key, sizeof key);
  if (known) return *known;
  const NodeFacts *facts = facts_of(kb->f, node);
  bool is_loaded = facts->is_loaded && !(facts->owner && group_resolve(facts->owner) == kb->group);
  ValueId value = is_loaded ? builder_load(kb, node, index) : builder_computed(kb, node, index);
  *map_slot(kb->f->scratch, &kb->values, key, sizeof key) = COPY_ARRAY(kb->f->scratch, &value, 1);
  return value;
}
