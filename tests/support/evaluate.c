#include "support/evaluate.h"

#include <stdlib.h>

Device *open_cpu(Context *cx) { return cpu_backend.open(cx, (DeviceOptions){0}); }

Device *open_gpu(Context *cx) {
  return cuda_backend.open(cx,
                           (DeviceOptions){.cache_dir = getenv("MLXRUN_CACHE"), .separate_buffers = true});
}

static Results run_from(Context *cx, Program *program, StepId first) {
  const Backend *backend = program->device->backend;
  const Plan *plan = program->plan;
  backend->run(program, first, (StepId)plan->steps.count);
  uint32_t fault = backend->finish(program);
  if (fault != NO_FAULT) fail(cx, plan->faults.items[fault].at, "%s", plan->faults.items[fault].message);

  Tensor *outputs = NEW_ARRAY(cx, Tensor, plan->outputs.count);
  for (size_t i = 0; i < plan->outputs.count; i++) {
    const PlanOutput *output = &plan->outputs.items[i];
    outputs[i] = (Tensor){output->dtype, output->shape, NULL};
    size_t bytes = tensor_bytes(outputs[i]);
    if (bytes) outputs[i].data = duplicate(cx, backend->read(program, output->buffer), bytes, 1);
  }
  return (Results){outputs, plan->outputs.count, plan, program};
}

Results evaluate_on(Context *cx, const Graph *graph, const Tensor *inputs, Device *device,
                    CompileOptions options) {
  const Backend *backend = device->backend;
  const Plan *plan = compile(cx, graph, device, options);
  Program *program = backend->prepare(cx, device, plan);
  backend->allocate(program);
  for (size_t i = 0; i < graph->inputs.count; i++)
    if (plan->input_buffers[i] != NO_BUFFER) backend->write(program, plan->input_buffers[i], inputs[i].data);
  return run_from(cx, program, 0);
}

Results evaluate_again(Context *cx, Results before) {
  return run_from(cx, before.program, before.plan->hoisted_count);
}

Results evaluate(Context *cx, const Graph *graph) {
  return evaluate_on(cx, graph, graph_input_values(cx, graph), open_cpu(cx), (CompileOptions){0});
}
