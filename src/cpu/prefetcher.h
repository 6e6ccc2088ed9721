// Brings what a product needs next into the second-level cache, a few lines at each turn of its inner loop. A
// burst would stall the processor once its buffers for misses were full.
#pragma once

#include "base/numbers.h"

#define CACHE_LINE 64

// A pitch at which rows do not compete for the same places in the cache.
static inline int64_t odd_lines(int64_t bytes) { return round_up(bytes, CACHE_LINE) | CACHE_LINE; }

typedef struct {
  const char *at;
  int64_t rows, row_bytes, pitch;
} ByteRows;

typedef struct {
  ByteRows left;
  int64_t done; // bytes of the first row
  int64_t pace;
} Prefetcher;

static inline Prefetcher prefetcher_for(ByteRows rows, int64_t turns) {
  int64_t lines = rows.rows * ceil_div(rows.row_bytes, CACHE_LINE);
  return (Prefetcher){rows, 0, lines ? ceil_div(lines, max64(turns, 1)) : 0};
}

static inline __attribute__((always_inline)) void prefetch_turn(Prefetcher *p) {
  for (int64_t lines = p->pace; lines; lines--) {
    __builtin_prefetch(p->left.at + p->done, 0, 2);
    if ((p->done += CACHE_LINE) < p->left.row_bytes) continue;
    p->done = 0;
    p->left.at += p->left.pitch;
    if (--p->left.rows) continue;
    p->pace = 0;
    return;
  }
}
