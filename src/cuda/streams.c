#include "cuda/streams.h"

#include <math.h>

#include "cuda/actions.h"

#define NO_STEP (-1)
#define BYTES_PER_LAUNCH 4e6 // these weigh a step's time in bytes moved
#define OPERATIONS_PER_BYTE 100

typedef struct {
  double finish;              // an estimate
  StepId after[STREAM_COUNT]; // the last step of each stream that it comes after, or is
} Placed;

typedef struct {
  StepId first, last_exclusive;
  StepId tails[STREAM_COUNT];
  Placed *placed;
} Streams;

static const Placed *placed(const Streams *streams, StepId step) {
  return &streams->placed[step - streams->first];
}

static void come_after(const Streams *streams, Placed *step, StepId earlier) {
  if (earlier < streams->first) return;
  const Placed *other = placed(streams, earlier);
  step->finish = fmax(step->finish, other->finish);
  for (int stream = 0; stream < STREAM_COUNT; stream++)
    if (other->after[stream] > step->after[stream]) step->after[stream] = other->after[stream];
}

static double free_at(const Streams *streams, int stream) {
  return streams->tails[stream] == NO_STEP ? 0 : placed(streams, streams->tails[stream])->finish;
}

// The latest stream that the step has to wait for anyway, or else the first to be free.
static int choose_stream(const Streams *streams, const Placed *step) {
  int followed = -1, first_free = 0;
  for (int stream = 0; stream < STREAM_COUNT; stream++) {
    bool follows = step->after[stream] == streams->tails[stream];
    if (follows && (followed < 0 || streams->tails[stream] > streams->tails[followed])) followed = stream;
    if (free_at(streams, stream) < free_at(streams, first_free)) first_free = stream;
  }
  return followed < 0 ? first_free : followed;
}

static Waits direct_waits(const Streams *streams, const Placed *step) {
  Waits waits = {0};
  for (int stream = 0; stream < STREAM_COUNT; stream++) {
    bool is_direct = step->after[stream] != NO_STEP;
    for (int other = 0; other < STREAM_COUNT; other++)
      if (other != stream && step->after[other] != NO_STEP)
        is_direct &= placed(streams, step->after[other])->after[stream] < step->after[stream];
    if (is_direct) waits.steps[waits.count++] = step->after[stream];
  }
  return waits;
}

static Waits place_step(Streams *streams, StepId id, const Step *step) {
  Placed *place = &streams->placed[id - streams->first];
  for (int stream = 0; stream < STREAM_COUNT; stream++) place->after[stream] = NO_STEP;
  for (size_t i = 0; i < step->after.count; i++) come_after(streams, place, step->after.items[i]);
  if (step_is_exclusive(step)) {
    come_after(streams, place, streams->last_exclusive);
    streams->last_exclusive = id;
  }
  int stream = choose_stream(streams, place);
  come_after(streams, place, streams->tails[stream]);
  Waits waits = direct_waits(streams, place);
  place->after[stream] = streams->tails[stream] = id;
  place->finish +=
      step->launches * BYTES_PER_LAUNCH + fmax((double)step->bytes, step->operations / OPERATIONS_PER_BYTE);
  return waits;
}

const Waits *streams_assign(Context *cx, const Plan *plan, StepId first, StepId end) {
  Streams streams = {first, NO_STEP, .placed = NEW_ARRAY(cx, Placed, end - first)};
  for (int stream = 0; stream < STREAM_COUNT; stream++) streams.tails[stream] = NO_STEP;
  Waits *waits = NEW_ARRAY(cx, Waits, end - first);
  for (StepId id = first; id < end; id++)
    waits[id - first] = place_step(&streams, id, &plan->steps.items[id]);
  return waits;
}
