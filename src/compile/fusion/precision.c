// Rounding points, FMAs and cheaper functions. They are decided once per node, after what is stored is known,
// so that a value has the same bits in every kernel that computes it.
#include <math.h>

#include "compile/fusion/groups.h"
#include "graph/build.h"

static bool passes_values(const Node *node) {
  return node_kind(node) == KIND_VIEW || node_kind(node) == KIND_PICK;
}

static bool is_sum(const Node *node) {
  return node->prim == PRIM_REDUCE && ATTRS(ReduceAttrs, node)->reducer == REDUCER_SUM;
}

// Whether a last bit more or less in an operand makes no jump in the result.
static bool is_continuous(const Node *node) {
  switch (node->prim) {
  case PRIM_SIGN:
  case PRIM_CEIL:
  case PRIM_FLOOR:
  case PRIM_ROUND:
  case PRIM_FLOOR_DIVIDE:
  case PRIM_REMAINDER:
  case PRIM_POWER: return false;
  default: return is_sum(node) || (node_kind(node) == KIND_MAP && dtype_is_float(node->dtype));
  }
}

// Rounding commutes with it, and would double the work of an epilogue that does nothing else.
static bool is_extreme_of_sums(const Node *node) {
  if (node->prim != PRIM_REDUCE || node->operands[0]->prim != PRIM_CONTRACTION) return false;
  return ATTRS(ReduceAttrs, node)->reducer == REDUCER_MAX || ATTRS(ReduceAttrs, node)->reducer == REDUCER_MIN;
}

static double number_or_nan(const Node *node) {
  node = beneath_views(node);
  if (node->prim != PRIM_CONSTANT || node_size(node) != 1) return NAN;
  return scalar_to_double(node->dtype, scalar_load(node->dtype, constant_data(node)));
}

// Of c + c erf(x), as in a GELU.
static bool is_offset_erf(const Node *sum, const Node *operand) {
  double offset = number_or_nan(sum->operands[sum->operands[0] == operand]);
  if (operand->prim != PRIM_MULTIPLY) return operand->prim == PRIM_ERF && offset == 1;
  bool is_second = operand->operands[1]->prim == PRIM_ERF;
  return operand->operands[is_second]->prim == PRIM_ERF &&
         offset == number_or_nan(operand->operands[!is_second]);
}

// Whether a small relative error in the operand stays as small in the result.
static bool keeps_relative_error(const Node *node, const Node *operand) {
  switch (node->prim) {
  case PRIM_MULTIPLY:
  case PRIM_DIVIDE:
  case PRIM_NEGATIVE:
  case PRIM_SQUARE:
  case PRIM_SQRT:
  case PRIM_RSQRT:
  case PRIM_SELECT:
  case PRIM_ASTYPE: return true;
  case PRIM_ADD: return is_offset_erf(node, operand);
  default: return passes_values(node) || (is_sum(node) && operand->prim == PRIM_EXP);
  }
}

// What the consumers of a value ask of it.
typedef struct {
  bool is_exact;
  bool is_shown;    // in an output
  bool is_relative; // some use is not that of c + c erf(x)
} Demand;

static void demand_of_operand(Demand *of, const Node *operand, const Node *node, Demand own,
                              Accuracy accuracy) {
  of->is_exact |= accuracy < ACCURACY_RELAXED || !keeps_relative_error(node, operand);
  of->is_shown |= own.is_shown && passes_values(node);
  of->is_relative |=
      node->prim == PRIM_ADD ? !is_offset_erf(node, operand) : node->prim != PRIM_MULTIPLY || own.is_relative;
}

static Accuracy accuracy_of(const Node *node, Demand demand) {
  if (dtype_is_half(node->dtype) || (node->dtype == DT_FLOAT32 && !demand.is_exact))
    return node->prim == PRIM_ERF && !demand.is_relative ? ACCURACY_OFFSET : ACCURACY_RELAXED;
  bool shares_divisor =
      node->prim == PRIM_DIVIDE && node_size(beneath_views(node->operands[1])) < node_size(node);
  return shares_divisor && node->dtype == DT_FLOAT32 && !demand.is_shown ? ACCURACY_INNER : ACCURACY_FULL;
}

static void contract_product(Fusion *f, const Node *sum) {
  for (int i = 0; i < sum->operand_count; i++) {
    const Node *product = sum->operands[i];
    NodeFacts *facts = facts_of(f, product);
    if ((product->prim != PRIM_MULTIPLY && product->prim != PRIM_SQUARE) || facts->consumers != 1 ||
        facts->storage)
      continue;
    facts->is_contracted = true;
    return;
  }
}

void decide_precision(Fusion *f) {
  if (!pass_enabled(f->options, PASS_FUSE)) return;
  bool contracts = f->device->target.has_fma && pass_enabled(f->options, PASS_CONTRACT);
  Demand *demands = NEW_ARRAY(f->cx, Demand, f->graph->nodes.count);
  FOR_EACH (output, &f->graph->outputs) demands[output->node->id] = (Demand){true, true, true};
  for (size_t id = f->graph->nodes.count; id-- > 0;) {
    const Node *node = f->graph->nodes.items[id];
    NodeFacts *facts = &f->facts[id];
    if (!facts->consumers) continue;
    facts->stays_wide &= facts->consumers == 1 && !facts->storage && !is_explicit_cast(node);
    facts->accuracy = accuracy_of(node, demands[id]);
    for (int i = 0; i < node->operand_count; i++) {
      const Node *operand = node->operands[i];
      facts_of(f, operand)->stays_wide =
          dtype_is_half(operand->dtype) &&
          (passes_values(node) ? facts->stays_wide : is_continuous(node) || is_extreme_of_sums(node));
      demand_of_operand(&demands[operand->id], operand, node, demands[id], facts->accuracy);
    }
    bool adds = node->prim == PRIM_ADD || node->prim == PRIM_SUBTRACT || (is_sum(node) && facts->is_unrolled);
    if (contracts && adds && dtype_is_float(node->dtype)) contract_product(f, node);
  }
}
