// Choosing among ways to do one thing by timing them.
#pragma once

#include "cuda/actions.h"

// Queues candidate `index` on the stream, or returns false if it cannot run.
typedef bool Candidate(const Running *running, void *state, int index);

// The fastest of `count` candidates, from the cache if this kind of GPU has timed `key` before. It overwrites
// what the step reads, so it belongs in a call's `setup`.
int tune(const Running *running, CacheKey key, int count, Candidate *candidate, void *state);
// Leaves the step with the actions of one variant.
void keep_fastest_variant(const Running *running);
