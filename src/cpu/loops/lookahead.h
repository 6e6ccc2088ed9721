// Prefetching of the next tile, a few cache lines at a time, in between a loop's arithmetic. A burst would
// stall the processor once its buffers for misses were full.
#pragma once

#include "cpu/loops/loops.h"

#define MAX_LOOKAHEADS 8
#define LINES_AT_ONCE 4

// Lines that lie in runs of equal length.
typedef struct {
  const char *run;
  int64_t run_pitch;
  int run_lines, line; // `line` is the next in `run`
  int left;
} LineRuns;

typedef struct {
  const char *next, *end; // of the piece under way
  LineRuns *runs, *runs_end;
  int lines; // in all
} Lookahead;

// Once it has run out, it fetches nothing.
static inline void look_ahead(Lookahead *ahead) {
  if (__builtin_expect(ahead->next >= ahead->end, 0)) {
    LineRuns *runs = ahead->runs;
    if (runs == ahead->runs_end) return;
    int lines = runs->left < runs->run_lines - runs->line ? runs->left : runs->run_lines - runs->line;
    ahead->next = runs->run + runs->line * CACHE_LINE;
    ahead->end = ahead->next + lines * CACHE_LINE;
    runs->run += runs->run_pitch;
    runs->line = 0;
    runs->left -= lines;
    ahead->runs += !runs->left;
  }
  // Into the second-level cache, since the first is full of registers.
#pragma GCC unroll 4
  for (int i = 0; i < LINES_AT_ONCE; i++) __builtin_prefetch(ahead->next + i * CACHE_LINE, 0, 2);
  ahead->next += LINES_AT_ONCE * CACHE_LINE;
}

// How often a loop with this many turns must look ahead in each, to fetch this many lines.
static inline int looks_per_turn(int lines, int turns) {
  return (lines + turns * LINES_AT_ONCE - 1) / (turns * LINES_AT_ONCE);
}
