// The formats that DEQUANTIZE decodes, and that products read as they are stored.
#pragma once

#include "graph/graph.h"

typedef struct {
  const char *name;
  int part_count;
  // A block is the numbers that are stored together, scales and all; 0 in MLX's modes, which have groups.
  int block_length, block_bytes;
} PackedInfo;

extern const PackedInfo packed_info[PACKED_FORMAT_COUNT];

static inline bool is_ggml_format(PackedFormat format) { return format >= PACKED_Q4_0; }
// The numbers in a row of `codes`.
int64_t unpacked_length(PackedForm form, const Node *codes);
// The parts must fit one another.
Node *build_dequantize(Graph *g, PackedForm form, Node *const *parts);
