// CONTRACTION.
#pragma once

#include "compile/contraction.h"
#include "cpu/call.h"

// Each gives one core's sums as its result.
extern const CallRule cpu_matmul_rule, cpu_quantized_matmul_rule;

static inline const CallRule *contraction_rule(const Node *node) {
  const ContractionAttrs *attrs = node->attrs;
  bool is_plain = attrs->weights.format == PACKED_PLAIN && attrs->grouping == GROUPING_NONE;
  return is_plain ? &cpu_matmul_rule : &cpu_quantized_matmul_rule;
}
