// A primitive that the CPU runs as a step of its own.
#pragma once

#include "compile/plan.h"

// One evaluation of a call. Its shapes and strides are in step->operands and step->results.
typedef struct {
  const Step *step;
  const void *state;           // what `lower` gave
  const void *const *operands; // the address of each one's first element: the layout's offset is applied
  void *const *results;
  const struct Span *arguments; // of the step's kernel, if it has one
  char *workspace;              // step->workspace_bytes of it, aligned to BUFFER_ALIGNMENT, with any contents
  uint32_t *fault;              // for record_fault
} Call;

typedef struct {
  // Whether it takes this composite. NULL takes every one.
  bool (*claims)(const Node *node);
  // As Backend.accepts. NULL takes row-major operands only, at any offset.
  bool (*accepts)(const Node *node, int operand, const Layout *layout);
  // Loads libraries, sets step->workspace_bytes (pool_threads() is fixed by now), and gives the state for
  // `run`. May be NULL.
  const void *(*lower)(Context *cx, Step *step);
  // Called on the main thread, so it may use pool_run. It neither allocates from a context nor fails.
  void (*run)(const Call *call);
  // Whether operands may lie at any byte address. Otherwise each is aligned to its element size.
  bool reads_unaligned;
} CallRule;

// The rule of a primitive other than the matrix products, or NULL if it is always decomposed.
const CallRule *call_rule(const Node *node);

// Keeps the lowest fault. Safe on any thread.
static inline void record_fault(uint32_t *word, uint32_t fault) {
  uint32_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (fault < seen)
    if (__atomic_compare_exchange_n(word, &seen, fault, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
}

// Work of fewer scalar operations than this ends sooner on one thread than the pool can share it out.
#define POOL_WORTHY_OPERATIONS 100000
