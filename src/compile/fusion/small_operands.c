// When a view of a small array is worth storing, because a large kernel would read it out of order many
// times.
#include "compile/fusion/groups.h"

enum { LEAST_READS = 64, LEAST_WAVES = 4 };

// The step between the elements that neighbouring positions read.
static int64_t innermost_step(const Index *index) {
  for (const Term *term = index->terms; term < index->terms + index->count; term++)
    if (term->kind == ATOM_DIGIT && term->low == 1) return term->scale;
  return 0;
}

// Whether the index changes within a run, and not from one element to the next.
static bool is_out_of_order(const Index *index, int64_t run) {
  return index->span_count && index->spans[0].low < run && innermost_step(index) != 1;
}

bool worth_laying_out(Fusion *f, const Node *view) {
  if ((view->prim != PRIM_TRANSPOSE && view->prim != PRIM_BROADCAST) || !facts_of(f, view)->estimate.bytes)
    return false;
  FOR_EACH (at, &f->current) {
    const Use *use = *at;
    int64_t positions = use->group->size;
    if (positions >= LEAST_WAVES * f->device->target.busy_columns &&
        positions / node_size(view) >= LEAST_READS && innermost_step(use->index) == 1 &&
        is_out_of_order(view_index(&f->indexes, view, use->index), f->device->target.long_run))
      return true;
  }
  return false;
}
