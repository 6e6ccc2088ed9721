// The arena: a buffer takes the place of dead ones, and its writers wait for their last users.
#include "base/numbers.h"
#include "compile/plan/planner.h"

enum {
  TOO_SMALL_TO_REUSE = 4096, // sharing these would save little, and keep branches from running side by side
  PLACES_TRIED = 64,
  LONGEST_RUN = 64,
  MANY_USERS = 32,
};
#define MAX_PLAN_BYTES (1LL << 62)

// The arena in address order. A free segment remembers the buffer that it last held.
typedef struct Segment {
  int64_t offset, bytes;
  BufferId buffer;
  bool is_free;
  struct Segment *next;
} Segment;

typedef VEC(StepId) StepList;

typedef struct {
  StepList users;
  Segment *segment;
  bool is_kept;
} Life;

typedef struct {
  Context *cx;
  Plan *plan;
  Life *lives; // by buffer
  Segment *last;
  VEC(Segment *) freed; // newest last; some have been taken again since
} Arena;

// The free bytes from `first` on, up to `wanted`. A run that reaches the end of the arena can grow.
static int64_t run_bytes(const Segment *first, int64_t wanted, bool *reaches_end) {
  int64_t bytes = 0;
  const Segment *segment = first;
  for (int count = 0; segment && segment->is_free && bytes < wanted && count < LONGEST_RUN;
       count++, segment = segment->next)
    bytes += segment->bytes;
  *reaches_end = !segment;
  return bytes;
}

// The tightest of the recent places, or else the one that needs the least growth.
static Segment *find_place(Arena *a, int64_t wanted) {
  size_t first = a->freed.count > PLACES_TRIED ? a->freed.count - PLACES_TRIED : 0, kept = first;
  Segment *best = NULL, *growing = NULL;
  int64_t best_bytes = INT64_MAX;
  for (size_t i = first; i < a->freed.count; i++) {
    Segment *segment = a->freed.items[i];
    if (!segment->is_free) continue;
    a->freed.items[kept++] = segment;
    bool reaches_end;
    int64_t bytes = run_bytes(segment, wanted, &reaches_end);
    if (bytes >= wanted && bytes < best_bytes) {
      best = segment;
      best_bytes = bytes;
    }
    if (reaches_end && (!growing || segment->offset < growing->offset)) growing = segment;
  }
  a->freed.count = kept;
  return best ? best : growing;
}

static Segment *insert_after(Arena *a, Segment *before, Segment segment) {
  segment.next = before ? before->next : NULL;
  Segment *added = COPY_ARRAY(a->cx, &segment, 1);
  if (before) before->next = added;
  if (!added->next) a->last = added;
  return added;
}

// Makes one segment of `wanted` bytes out of the free run that starts at `place`.
static void take_run(Arena *a, Segment *place, int64_t wanted, StepList *earlier) {
  int64_t end = place->offset + wanted;
  Segment *segment = place;
  for (; segment && segment->offset < end; segment = segment->next) {
    FOR_EACH (user, &a->lives[segment->buffer].users) PUSH(a->cx, earlier, *user);
    int64_t beyond = segment->offset + segment->bytes - end;
    if (beyond > 0) {
      Segment *rest = insert_after(a, segment, (Segment){end, beyond, segment->buffer, true, NULL});
      PUSH(a->cx, &a->freed, rest);
    }
    segment->is_free = false;
  }
  place->bytes = wanted;
  place->next = segment;
  if (!segment) a->last = place;
}

static int64_t add_bytes(const Arena *a, int64_t total, int64_t bytes) {
  if (total > MAX_PLAN_BYTES - bytes) fail_machine(a->cx, "the graph needs more memory than any machine has");
  return total + bytes;
}

// Several steps may write one buffer, and each must wait for what lay there before. If that had many users,
// they wait for the first writer instead, so that the edges stay few.
static void make_writers_wait(Arena *a, BufferId id, StepList earlier) {
  StepId *first = a->lives[id].users.items;
  FOR_EACH (at, &a->lives[id].users) {
    Step *user = &a->plan->steps.items[*at];
    bool writes = at == first;
    FOR_EACH (written, &user->writes) writes |= *written == id;
    for (size_t i = 0; writes && i < earlier.count; i++) PUSH(a->cx, &user->after, earlier.items[i]);
    if (earlier.count > MANY_USERS) earlier = (StepList){first, 1, 1};
  }
}

static void place_if_new(Arena *a, BufferId id, StepId step) {
  Buffer *buffer = &a->plan->buffers.items[id];
  Life *life = &a->lives[id];
  if (buffer->kind != BUFFER_ARENA || life->segment || life->users.items[0] != step) return;
  int64_t bytes = round_up(buffer->bytes, BUFFER_ALIGNMENT);
  StepList earlier = {0};
  Segment *place = bytes > TOO_SMALL_TO_REUSE ? find_place(a, bytes) : NULL;
  if (place)
    take_run(a, place, bytes, &earlier);
  else
    place = insert_after(a, a->last, (Segment){.offset = a->plan->arena_bytes, .bytes = bytes});
  if (earlier.count) make_writers_wait(a, id, earlier);
  place->buffer = id;
  buffer->offset = place->offset;
  *life = (Life){life->users, place, life->is_kept || bytes <= TOO_SMALL_TO_REUSE};
  a->plan->arena_bytes = max64(a->plan->arena_bytes, add_bytes(a, place->offset, bytes));
}

static void release_if_last(Arena *a, BufferId id, StepId step) {
  Life *life = &a->lives[id];
  if (!life->segment || life->is_kept || life->users.items[life->users.count - 1] != step) return;
  life->segment->is_free = true;
  PUSH(a->cx, &a->freed, life->segment);
  life->segment = NULL;
}

static void note_user(Arena *a, BufferId id, StepId step) {
  Life *life = &a->lives[id];
  if (life->users.count && life->users.items[0] < a->plan->hoisted_count && step >= a->plan->hoisted_count)
    life->is_kept = true;
  if (!life->users.count || life->users.items[life->users.count - 1] != step) PUSH(a->cx, &life->users, step);
}

static void for_each_buffer(Arena *a, StepId id, void (*visit)(Arena *, BufferId, StepId)) {
  const Step *step = &a->plan->steps.items[id];
  FOR_EACH (buffer, &step->reads) visit(a, *buffer, id);
  FOR_EACH (buffer, &step->writes) visit(a, *buffer, id);
  if (step->workspace != NO_BUFFER) visit(a, step->workspace, id);
}

static void count_bytes(const Arena *a) {
  Plan *plan = a->plan;
  bool *is_output = NEW_ARRAY(a->cx, bool, plan->buffers.count);
  FOR_EACH (output, &plan->outputs) is_output[output->buffer] = true;
  plan->peak_bytes = plan->arena_bytes;
  for (size_t id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = &plan->buffers.items[id];
    if (buffer->kind != BUFFER_ARENA) plan->peak_bytes = add_bytes(a, plan->peak_bytes, buffer->bytes);
    if (buffer->kind == BUFFER_INPUT || is_output[id]) plan->io_bytes += buffer->bytes;
  }
}

void place_buffers(Context *cx, Plan *plan) {
  Arena a = {.cx = cx, .plan = plan, .lives = NEW_ARRAY(cx, Life, plan->buffers.count)};
  StepId count = (StepId)plan->steps.count;
  FOR_EACH (output, &plan->outputs) a.lives[output->buffer].is_kept = true;
  for (StepId id = 0; id < count; id++) for_each_buffer(&a, id, note_user);
  for (StepId id = 0; id < count; id++) {
    for_each_buffer(&a, id, place_if_new);
    for_each_buffer(&a, id, release_if_last);
  }
  count_bytes(&a);
}
