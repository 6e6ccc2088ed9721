// A loop's progress in a file: safetensors with the last step's outputs, and the array `mlxrun.checkpoint`,
// whose uint64s are the format's version, the steps done, the seed, and whether --until has been met.
#pragma once

#include "run/evaluation.h"

typedef struct {
  const char *path;
  int64_t steps_done; // 0 if there was no file
  bool is_finished;
  TensorList outputs;
} Checkpoint;

// Fails unless the file is absent, empty, or a checkpoint of this graph's state under this seed.
Checkpoint checkpoint_read(Context *cx, const char *path, const Graph *graph, uint64_t seed);
// The values of the graph's state, by input.
const Tensor *checkpoint_state(const Checkpoint *checkpoint, const Graph *graph);
// The graph's outputs as they were saved.
TensorList checkpoint_outputs(const Checkpoint *checkpoint, const Graph *graph);
// Whole or not at all, even if the machine fails.
void checkpoint_write(const Evaluation *e, const char *path, bool is_finished);
