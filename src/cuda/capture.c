// Runs a range of steps as one CUDA graph in which independent branches run side by side. A
// step that visits the host cannot be captured, and cuts the range in two.
#include <math.h>

#include "base/numbers.h"
#include "cuda/program.h"
#include "cuda/streams.h"

#define EVALUATIONS_IN_FLIGHT 128
#define EMPTY_SAMPLES 16
#define EVENT_RESOLUTION_MS 0.0005

typedef struct {
  cudaGraphExec_t graph; // or NULL, and `step` runs directly
  StepId step;
} Segment;

typedef VEC(Segment) Segments;
typedef VEC(cudaGraphNode_t) GraphNodes;

typedef struct {
  CudaProgram *program;
  StepId first, end;
  GraphNodes *last_nodes; // of each step
} Capture;

static void capture_steps(void *argument) {
  Capture *capture = argument;
  Context *cx = capture->program->base.cx;
  const Waits *waits = streams_assign(cx, capture->program->base.plan, capture->first, capture->end);
  for (StepId id = capture->first; id < capture->end; id++, waits++) {
    Running running = program_running(capture->program, id);
    GraphNodes before = {0};
    for (int i = 0; i < waits->count; i++)
      FOR_EACH (node, &capture->last_nodes[waits->steps[i] - capture->first]) PUSH(cx, &before, *node);
    CUDA(cx, cudaStreamUpdateCaptureDependencies, running.stream, before.items, NULL, before.count,
         cudaStreamSetCaptureDependencies);
    step_record(&running);

    enum cudaStreamCaptureStatus status;
    const cudaGraphNode_t *last;
    const cudaGraphEdgeData *edges;
    size_t count;
    CUDA(cx, cudaStreamGetCaptureInfo, running.stream, &status, NULL, NULL, &last, &edges, &count);
    for (size_t i = 0; i < count; i++) PUSH(cx, &capture->last_nodes[id - capture->first], last[i]);
  }
}

static void destroy_graph(void *graph) { cudart.cudaGraphExecDestroy(graph); }

static cudaGraphExec_t capture_graph(CudaProgram *program, cudaStream_t stream, StepId first, StepId end) {
  Context *cx = program->base.cx;
  Capture capture = {program, first, end, NEW_ARRAY(cx, GraphNodes, end - first)};
  cudaGraph_t graph = NULL;
  cudaGraphExec_t executable = NULL;
  // Relaxed, because libraries load their kernels and allocate on first use.
  CUDA(cx, cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
  range_push("capture graph");
  bool is_captured = attempt(cx, capture_steps, &capture);
  cudaError_t ended = cudart.cudaStreamEndCapture(stream, &graph), instantiated = cudaSuccess;
  if (is_captured && ended == cudaSuccess) instantiated = cudart.cudaGraphInstantiate(&executable, graph, 0);
  if (graph) cudart.cudaGraphDestroy(graph);
  range_pop();
  if (!is_captured) fail_with(cx, &cx->error);
  cuda_check(cx, ended, "cudaStreamEndCapture");
  cuda_check(cx, instantiated, "cudaGraphInstantiate");
  context_defer(cx, destroy_graph, executable);
  return executable;
}

static Segments *segments_of(CudaProgram *program, cudaStream_t stream, StepId first, StepId end) {
  Context *cx = program->base.cx;
  const Step *steps = program->base.plan->steps.items;
  StepId key[] = {first, end};
  Segments *segments = map_get(&program->ranges, key, sizeof key);
  if (segments) return segments;
  segments = NEW(cx, Segments);
  while (first < end) {
    StepId stop = first;
    while (stop < end && !steps[stop].visits_host) stop++;
    Segment segment = {stop > first ? capture_graph(program, stream, first, stop) : NULL, first};
    PUSH(cx, segments, segment);
    first = segment.graph ? stop : first + 1;
  }
  return *map_slot(cx, &program->ranges, key, sizeof key) = segments;
}

static void run_segments(const CudaProgram *program, cudaStream_t stream, Segments *segments) {
  range_push("evaluate");
  FOR_EACH (segment, segments) {
    if (segment->graph) {
      CUDA(program->base.cx, cudaGraphLaunch, segment->graph, stream);
    } else {
      Running running = program_running(program, segment->step);
      step_record(&running);
    }
  }
  range_pop();
}

void program_run(Program *base, StepId first, StepId end) {
  CudaProgram *program = (CudaProgram *)base;
  cudaStream_t stream = device_stream(base->cx, (CudaDevice *)base->device);
  run_segments(program, stream, segments_of(program, stream, first, end));
}

// The start and the end of an evaluation. Pairs are reused in turn.
static cudaEvent_t *event_pair(CudaProgram *program, int evaluation) {
  Context *cx = program->base.cx;
  if (!program->events) program->events = NEW_ARRAY(cx, cudaEvent_t, 2 * EVALUATIONS_IN_FLIGHT);
  cudaEvent_t *pair = program->events + 2 * (evaluation % EVALUATIONS_IN_FLIGHT);
  for (int i = 0; i < 2; i++)
    if (!pair[i]) pair[i] = cuda_event(cx, cudaEventDefault);
  return pair;
}

static void time_segments(CudaProgram *program, cudaStream_t stream, Segments *segments, int count,
                          double *milliseconds) {
  Context *cx = program->base.cx;
  for (int done = 0, queued = 0; done < count; done++) {
    for (; queued < min64((int64_t)done + EVALUATIONS_IN_FLIGHT, count); queued++) {
      cudaEvent_t *pair = event_pair(program, queued);
      CUDA(cx, cudaEventRecord, pair[0], stream);
      run_segments(program, stream, segments);
      CUDA(cx, cudaEventRecord, pair[1], stream);
    }
    cudaEvent_t *pair = event_pair(program, done);
    float elapsed;
    CUDA(cx, cudaEventSynchronize, pair[1]);
    CUDA(cx, cudaEventElapsedTime, &elapsed, pair[0], pair[1]);
    milliseconds[done] = elapsed;
  }
}

static double time_of_nothing(CudaProgram *program, cudaStream_t stream) {
  if (!program->event_ms) {
    double samples[EMPTY_SAMPLES];
    time_segments(program, stream, &(Segments){0}, EMPTY_SAMPLES, samples);
    program->event_ms = samples[0];
    for (int i = 1; i < EMPTY_SAMPLES; i++) program->event_ms = fmin(program->event_ms, samples[i]);
  }
  return program->event_ms;
}

// An evaluation pays for its events once, so that cost is left out of the times of its parts.
void program_time(Program *base, StepId first, StepId end, int count, double *milliseconds) {
  CudaProgram *program = (CudaProgram *)base;
  cudaStream_t stream = device_stream(base->cx, (CudaDevice *)base->device);
  time_segments(program, stream, segments_of(program, stream, first, end), count, milliseconds);
  if (first <= base->plan->hoisted_count && end == (StepId)base->plan->steps.count) return;
  for (int i = 0; i < count; i++)
    milliseconds[i] = fmax(milliseconds[i] - time_of_nothing(program, stream), EVENT_RESOLUTION_MS);
}
