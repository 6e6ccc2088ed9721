// Constant weights, packed once in the layout that their product's inner loop reads.
#pragma once

#include "cpu/program.h"

// By step and core; NULL where a product packs as it goes. All do if memory is short, with the same results.
// `address_of` gives an operand's first element.
typedef const float *PrepackedCores[MAX_CORES];
PrepackedCores *prepack_weights(Program *program, void *(*address_of)(const Program *, const Layout *));
