// The order of the steps. That of the source stays unless one of two others needs clearly less memory: the
// source's with each group run as soon as it frees memory, and the same going depth first from the outputs.
#include <stdlib.h>

#include "compile/plan/liveness.h"
#include "compile/plan/planner.h"

#define SMALL_PEAK 4e6 // bytes
#define CLEARLY_LESS 0.875

typedef struct {
  GroupList producers, consumers;
  size_t depth;   // of the longest chain of groups that ends in it
  size_t waiting; // producers still to run
  bool has_run;
} Dependencies;

typedef struct {
  Fusion *f;
  Dependencies *of; // by group id
  Liveness *live;   // NULL if no group is to run early
  GroupList order, candidates;
} Scheduler;

typedef struct {
  Group *group;
  size_t next_producer;
} Visit;

static int compare_groups(const void *left, const void *right) {
  const Group *a = *(Group *const *)left, *b = *(Group *const *)right;
  if (a->is_invariant != b->is_invariant) return a->is_invariant ? -1 : 1;
  return a->last_node != b->last_node ? (int)a->last_node - (int)b->last_node : a->id - b->id;
}

static void note_candidates(Scheduler *s, const Group *group) {
  FOR_EACH (consumer, &s->of[group->id].consumers)
    if (!--s->of[(*consumer)->id].waiting) PUSH(s->f->cx, &s->candidates, *consumer);
  FOR_EACH (storage, &s->live->reads[group->id]) {
    if (s->live->storages[(*storage)->id].unread != 1) continue;
    FOR_EACH (reader, &(*storage)->readers) PUSH(s->f->cx, &s->candidates, group_or_update(*reader));
  }
}

// The copy that an update starts with comes just before it.
static void append(Scheduler *s, Group *group) {
  s->of[group->id].has_run = true;
  if (s->live && !group->copy_of) {
    liveness_run(s->live, group);
    FOR_EACH (storage, &s->live->writes[group->id])
      if ((*storage)->fill && group_or_update((*storage)->fill) == group)
        PUSH(s->f->cx, &s->order, (*storage)->fill);
  }
  if (!s->live || !group->copy_of) PUSH(s->f->cx, &s->order, group);
  if (s->live) note_candidates(s, group);
}

static void run(Scheduler *s, Group *group) {
  append(s, group);
  while (s->candidates.count) {
    Group *next = s->candidates.items[--s->candidates.count];
    const Dependencies *its = &s->of[next->id];
    if (!its->has_run && !its->waiting && next->is_invariant == group->is_invariant &&
        (next->copy_of || liveness_gains_from(s->live, next)))
      append(s, next);
  }
}

// Each root in turn, after all that it depends on.
static GroupList schedule(Scheduler s, GroupList groups, GroupList roots) {
  FOR_EACH (group, &groups) {
    Dependencies *its = &s.of[(*group)->id];
    its->waiting = its->producers.count;
    its->has_run = false;
  }
  if (s.live) liveness_restart(s.live);
  Visit *stack = NEW_ARRAY(s.f->cx, Visit, groups.count);
  FOR_EACH (root, &roots) {
    stack[0] = (Visit){*root, 0};
    for (size_t depth = 1; depth > 0;) {
      Visit *top = &stack[depth - 1];
      const Dependencies *its = &s.of[top->group->id];
      if (its->has_run)
        depth--;
      else if (top->next_producer < its->producers.count)
        stack[depth++] = (Visit){its->producers.items[top->next_producer++], 0};
      else
        run(&s, top->group);
    }
  }
  return s.order;
}

static Dependencies *find_dependencies(Fusion *f, GroupList groups) {
  Dependencies *of = NEW_ARRAY(f->cx, Dependencies, f->groups.count);
  FOR_EACH (group, &groups) {
    uint32_t seen = ++f->mark;
    FOR_EACH (at, &(*group)->producers) {
      Group *producer = group_resolve(*at);
      if (producer->mark == seen) continue;
      producer->mark = seen;
      PUSH(f->cx, &of[(*group)->id].producers, producer);
      PUSH(f->cx, &of[producer->id].consumers, *group);
    }
  }
  return of;
}

static int compare_depths(const void *left, const void *right, void *dependencies) {
  const Dependencies *of = dependencies;
  size_t a = of[(*(Group *const *)left)->id].depth, b = of[(*(Group *const *)right)->id].depth;
  return a != b ? (a < b) - (a > b) : compare_groups(left, right);
}

// A running total then comes before the next term, and not after all terms.
static void put_deepest_producers_first(Dependencies *of, GroupList order) {
  FOR_EACH (group, &order) {
    GroupList producers = of[(*group)->id].producers;
    if (!producers.count) continue;
    qsort_r(producers.items, producers.count, sizeof *producers.items, compare_depths, of);
    of[(*group)->id].depth = of[producers.items[0]->id].depth + 1;
  }
}

GroupList order_groups(Fusion *f) {
  GroupList groups = {0}, ends = {0};
  FOR_EACH (group, &f->groups)
    if (!(*group)->merged_into) PUSH(f->cx, &groups, *group);
  if (groups.count) qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
  Dependencies *of = find_dependencies(f, groups);
  GroupList best = schedule((Scheduler){.f = f, .of = of}, groups, groups);

  Liveness live = liveness_new(f);
  liveness_restart(&live);
  FOR_EACH (group, &best) liveness_run(&live, *group);
  double peak_bytes = live.peak_bytes, copied_bytes = live.copied_bytes;
  if (peak_bytes <= SMALL_PEAK) return best;

  put_deepest_producers_first(of, best);
  FOR_EACH (group, &groups)
    if ((*group)->is_invariant || !of[(*group)->id].consumers.count) PUSH(f->cx, &ends, *group);
  const GroupList roots[] = {groups, ends};
  for (size_t i = 0; i < COUNT_OF(roots); i++) {
    GroupList order = schedule((Scheduler){.f = f, .of = of, .live = &live}, groups, roots[i]);
    if (live.peak_bytes > CLEARLY_LESS * peak_bytes || live.copied_bytes > copied_bytes) continue;
    best = order;
    peak_bytes = live.peak_bytes;
  }
  return best;
}
