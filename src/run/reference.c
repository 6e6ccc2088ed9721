#include "run/reference.h"

#include <math.h>
#include <string.h>

#include "base/console.h"
#include "base/text.h"

// How far the measured rounding may exceed the modelled one.
#define MODEL_SLACK 2
#define MOST_NOTES 4

typedef struct {
  Context *cx;
  const Reference *reference;
  Precision precision;
  Tensor *outputs;
} Run;

static void run_unfused(Context *scratch, void *argument) {
  const Run *run = argument;
  const Reference *r = run->reference;
  CompileOptions options = {.disabled = ALL_PASSES, .feedback = r->feedback, .hoists_nothing = true};
  Evaluation *e = evaluation_compile(scratch, graph_at_precision(scratch, r->graph, run->precision),
                                     cpu_backend.open(scratch, (DeviceOptions){0}), options);
  evaluation_load(e, r->inputs);
  evaluation_loop(e, (Loop){.limit = r->steps});
  for (size_t i = 0; i < r->graph->outputs.count; i++)
    run->outputs[i] = evaluation_keep_output(run->cx, e, i);
}

const Tensor *reference_outputs(Context *cx, const Reference *reference, Precision precision) {
  Run run = {cx, reference, precision, NEW_ARRAY(cx, Tensor, reference->graph->outputs.count)};
  with_scratch(cx, run_unfused, &run);
  return run.outputs;
}

typedef struct {
  Context *cx;
  const Reference *reference;
  Rounding *roundings;
} Measuring;

// The rounding is what parts a run in the declared types from a wider one. Since a faulty kernel of the
// declared types would add to that, it is capped by a model that runs only the wider kernels.
static void measure(Context *scratch, void *argument) {
  const Measuring *m = argument;
  const Graph *graph = m->reference->graph;
  const Tensor *wide = reference_outputs(scratch, m->reference, PRECISION_WIDE);
  const Tensor *modelled = reference_outputs(scratch, m->reference, PRECISION_MODELLED);
  const Tensor *declared =
      graph_can_widen(graph) ? reference_outputs(scratch, m->reference, PRECISION_DECLARED) : modelled;
  for (size_t i = 0; i < graph->outputs.count; i++) {
    Rounding measured = rounding_between(declared[i], wide[i]), most = rounding_between(modelled[i], wide[i]);
    m->roundings[i] = (Rounding){fmin(measured.typical, MODEL_SLACK * most.typical),
                                 fmin(measured.largest, MODEL_SLACK * most.largest)};
  }
}

static void measure_in_scratch(void *measuring) {
  with_scratch(((Measuring *)measuring)->cx, measure, measuring);
}

// Where it cannot be measured, as for want of memory, the difference stands.
static const Rounding *roundings_of(Context *cx, Reference *reference) {
  if (reference->roundings) return reference->roundings;
  Measuring m = {cx, reference, NEW_ARRAY(cx, Rounding, reference->graph->outputs.count)};
  if (!attempt(cx, measure_in_scratch, &m))
    console_note(cx, "the graph's rounding could not be measured: %s", cx->error.message);
  return reference->roundings = m.roundings;
}

const char *reference_difference(Context *cx, Reference *reference, size_t index, Tensor got, Tensor want,
                                 Tolerance tolerance, const char **note) {
  *note = NULL;
  const char *difference = tensor_difference(cx, got, want, tolerance);
  if (!difference || tolerance.relative >= 0 || tolerance.absolute >= 0 || !may_be_rounding(got, want))
    return difference;
  Rounding rounding = roundings_of(cx, reference)[index], found = rounding_between(got, want);
  if (!is_within_rounding(got, want, rounding))
    return format_string(cx, "%s; this graph's rounding is %.3g (at most %.3g)", difference, rounding.typical,
                         rounding.largest);
  *note = format_string(cx, "by %.3g (at most %.3g), within this graph's rounding of %.3g (at most %.3g)",
                        found.typical, found.largest, rounding.typical, rounding.largest);
  return NULL;
}

void reference_note(Context *cx, Reference *reference, const char *output, const char *other,
                    const char *sizes) {
  if (reference->notes < MOST_NOTES) console_note(cx, "output '%s' differs from %s %s", output, other, sizes);
  if (reference->notes++ == MOST_NOTES) console_note(cx, "more outputs differ within the graph's rounding");
}
