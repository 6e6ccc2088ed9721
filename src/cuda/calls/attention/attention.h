// What ATTENTION and ATTENTION_VJP share.
#pragma once

#include "cuda/calls/tiles.h"
#include "graph/attention/operands.h"

#define ROW_FACTS_BYTES 16 // half a FactsOfPair

typedef struct {
  const CudaDevice *device;
  const AttentionAttrs *attrs;
  DType dtype;
  AttentionParts parts;
  int64_t rows; // the queries that share a key head
} Attention;

Attention attention_of(const CudaDevice *device, const Node *call);
// Whether the kernels have its type and can index it.
bool attention_is_supported(const Attention *a);
// Whether the rule and the window leave each key to some query, so that products may read them all.
bool sees_every_key(const Attention *a);
// With `may_repeat`, the batch and the heads may have strides of 0.
bool suits_tma(const Layout *layout, bool may_repeat);
bool attention_accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout);
// The part of the form that attention_rules.cuh reads, and the layouts of the operands and results.
Text attention_form(const Lowering *lowering, const Attention *a);
// The functions' arrays follow these arguments.
void add_attention_launch(Lowering *lowering, const Attention *a, TemplateLaunch launch,
                          const Place *arguments, int count);

Place gradient_place(const Attention *a, int operand);
static inline Place optional_place(int operand) { return operand < 0 ? NULL_PLACE : operand_place(operand); }
static inline Place sink_shares_place(const Attention *a) {
  return a->parts.sinks < 0 ? NULL_PLACE : result_place(2);
}

// mask.c

typedef struct {
  enum { MASK_NONE, MASK_HIDES, MASK_ADDS } kind; // as in attention_rules.cuh
  int tiled;                                      // an operand of its function that the TMA could load, or -1
  // NULL, or a part of the function that finds hidden tiles at less cost than attention itself has.
  const ScoreFunction *sieve;
  int64_t sieve_extents[3]; // of the batch, heads and tokens; 1 where it repeats
} Mask;

Mask describe_mask(const Lowering *lowering, const Attention *a);
void form_add_functions(Text *form, const Lowering *lowering, const Attention *a);

// wgmma.c. These give false, and add nothing, where the other kernels must do or are faster.

enum { LEAST_WGMMA_VJP_TOKENS = 33, MOST_STREAMED = 128 };

bool wgmma_lower_attention(Lowering *lowering, const Attention *a, Text form);
bool wgmma_lower_attention_vjp(Lowering *lowering, const Attention *a, Text form, Place facts);
