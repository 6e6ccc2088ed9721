// What ATTENTION and ATTENTION_VJP share.
#pragma once

#include "cuda/calls/tiles.h"
#include "graph/attrs.h"

enum { QUERIES, KEYS, VALUES };

typedef struct {
  const CudaDevice *device;
  const AttentionAttrs *attrs;
  DType dtype;
  int64_t batch, key_heads, group, tokens, keys, key_size, value_size;
  int64_t rows;             // the queries that share a key head
  int mask, sinks, offsets; // operands, or -1
  int appended;             // the operand of the keys after the first `cached`, with their values next; or -1
  int64_t cached;
  int rest; // the first operand after those
} Attention;

Attention attention_of(const CudaDevice *device, const Node *call);
// Whether the kernels have its type and can index it.
bool attention_is_supported(const Attention *a);
bool attention_accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout);
// The part of the form that attention_rules.cuh reads, with Q, K and V.
Text attention_form(const Lowering *lowering, const Attention *a);

static inline Place optional_place(int operand) { return operand < 0 ? NULL_PLACE : operand_place(operand); }
