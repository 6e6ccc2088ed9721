// A mask or a score function of attention on a tile, by the loops that tile programs are made of.
#pragma once

#include "cpu/call.h"
#include "cpu/loops/loops.h"
#include "graph/attention/score_function.h"

#define MOST_SCORE_KEYS 96 // of a tile

typedef struct {
  const ScoreFunction *function;
  int first_array; // among the call's operands
  Loop *loops[MOST_SCORE_OPS], *roundings[MOST_SCORE_OPS];
} ScoreLoops;

typedef struct {
  int64_t batch, first_key;
  int queries, keys;
  const int64_t *heads, *tokens; // of each query
} ScoreTile;

// NULL for no function.
const ScoreLoops *score_loops(Context *cx, const ScoreFunction *function, int first_array);
// Puts its values in `rows`, which hold the scores if it reads them. A bool becomes 0 if true, and else -inf.
void run_score_function(const ScoreLoops *all, const Call *call, const ScoreTile *tile,
                        float (*rows)[MOST_SCORE_KEYS]);
