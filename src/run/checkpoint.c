#include "run/checkpoint.h"

#include "base/ledger.h"
#include "io/convert.h"
#include "io/formats.h"
#include "run/outputs.h"

#define PROGRESS_NAME "mlxrun.checkpoint"
#define CHECKPOINT_VERSION 1
enum { AT_VERSION, AT_STEPS, AT_SEED, AT_FINISHED, PROGRESS_LENGTH };

static Map by_name(Context *cx, const TensorList *tensors) {
  Map map = {0};
  FOR_EACH (array, tensors) map_put_name(cx, &map, array->name, array);
  return map;
}

// NULL if there is none.
static const NamedTensor *saved_output(const Checkpoint *c, const Map *saved, const Graph *graph,
                                       NamedNode output) {
  const NamedTensor *array = map_get_name(saved, output.name);
  if (array &&
      (array->tensor.dtype != output.node->dtype || !shape_equal(array->tensor.shape, output.node->shape)))
    fail(graph->cx, path_loc(graph->cx, c->path),
         "the checkpoint is another job's: its '%s' is %s, and the graph's %s", output.name,
         type_text(graph->cx, array->tensor.dtype, array->tensor.shape), node_type_text(graph, output.node));
  return array;
}

static void check_state(const Checkpoint *c, const Graph *graph) {
  Context *cx = graph->cx;
  Map saved = by_name(cx, &c->outputs), declared = {0};
  FOR_EACH (output, &graph->outputs) {
    map_put_name(cx, &declared, output->name, output->node);
    if (state_fed_by(output->name) && !saved_output(c, &saved, graph, *output))
      fail(cx, path_loc(cx, c->path), "the checkpoint is another job's: it lacks the state '%s'",
           state_fed_by(output->name));
  }
  FOR_EACH (array, &c->outputs)
    if (state_fed_by(array->name) && !map_get_name(&declared, array->name))
      fail(cx, path_loc(cx, c->path), "the checkpoint is another job's: the graph lacks its state '%s'",
           state_fed_by(array->name));
}

Checkpoint checkpoint_read(Context *cx, const char *path, const Graph *graph, uint64_t seed) {
  Checkpoint c = {.path = path};
  if (output_named(graph, PROGRESS_NAME)) fail(cx, NOWHERE, "a checkpoint reserves the name " PROGRESS_NAME);
  Bytes bytes = path_exists(path) ? file_read(cx, path, NOWHERE) : (Bytes){0};
  if (!bytes.size) return c;
  Loc file = path_loc(cx, path);
  if (safetensors_recognise(bytes)) c.outputs = tensors_read_bytes(cx, path, bytes).tensors;
  const NamedTensor *found = tensors_find(&c.outputs, PROGRESS_NAME);
  if (!found || found->tensor.dtype != DT_UINT64 || !shape_size(found->tensor.shape))
    fail(cx, file,
         "--checkpoint would replace this file, which is not a checkpoint; to start from it, use --input");
  Tensor progress = found->tensor;
  if (tensor_element(progress, AT_VERSION).u64 > CHECKPOINT_VERSION)
    fail(cx, file, "the checkpoint was written by a later mlxrun");
  if (shape_size(progress.shape) != PROGRESS_LENGTH || tensor_element(progress, AT_STEPS).i64 < 1)
    fail(cx, file, "the checkpoint is damaged");
  if (tensor_element(progress, AT_SEED).u64 != seed)
    fail(cx, file, "the checkpoint is another job's: it was made with --seed %llu",
         (unsigned long long)tensor_element(progress, AT_SEED).u64);
  c.steps_done = tensor_element(progress, AT_STEPS).i64;
  c.is_finished = tensor_element(progress, AT_FINISHED).u64;
  check_state(&c, graph);
  return c;
}

const Tensor *checkpoint_state(const Checkpoint *checkpoint, const Graph *graph) {
  Context *cx = graph->cx;
  Map saved = by_name(cx, &checkpoint->outputs);
  Tensor *state = NEW_ARRAY(cx, Tensor, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++) {
    const NamedTensor *array =
        map_get_name(&saved, format_string(cx, STATE_PREFIX "%s", graph->inputs.items[i].name));
    if (array) state[i] = array->tensor;
  }
  return state;
}

TensorList checkpoint_outputs(const Checkpoint *checkpoint, const Graph *graph) {
  Context *cx = graph->cx;
  Map saved = by_name(cx, &checkpoint->outputs);
  TensorList outputs = {0};
  FOR_EACH (output, &graph->outputs) {
    const NamedTensor *array = saved_output(checkpoint, &saved, graph, *output);
    if (!array)
      fail(cx, path_loc(cx, checkpoint->path),
           "the job has no steps left, and its checkpoint lacks the output '%s'", output->name);
    PUSH(cx, &outputs, *array);
  }
  return outputs;
}

typedef struct {
  const Evaluation *e;
  const char *path;
  bool is_finished;
} Saving;

static void save(Context *scratch, void *argument) {
  const Saving *saving = argument;
  const Evaluation *e = saving->e;
  uint64_t progress[PROGRESS_LENGTH] = {[AT_VERSION] = CHECKPOINT_VERSION,
                                        [AT_STEPS] = (uint64_t)e->steps_done,
                                        [AT_SEED] = inputs_seed(e->inputs),
                                        [AT_FINISHED] = saving->is_finished};
  Tensor progress_array = {DT_UINT64, SHAPE(PROGRESS_LENGTH), progress};
  TensorList arrays = {0};
  PUSH(scratch, &arrays, (NamedTensor){.name = PROGRESS_NAME, .tensor = progress_array});
  for (size_t i = 0; i < e->plan->outputs.count; i++) PUSH(scratch, &arrays, evaluation_output(e, i));
  ledger_check_unchanged(scratch);
  Sink *sink = sink_open(scratch, saving->path);
  safetensors_write(scratch, sink, &arrays);
  sink_sync(sink);
  sink_commit(sink);
}

void checkpoint_write(const Evaluation *e, const char *path, bool is_finished) {
  with_scratch(e->cx, save, &(Saving){e, path, is_finished});
}
