#include "cuda/actions.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"

#define FIRST_ARCH_TO_OVERLAP 90
#define PLAIN_THREADS 256

Place add_workspace(Lowering *lowering, int64_t bytes) {
  Place place = {PLACE_WORKSPACE, .value = lowering->step->workspace_bytes};
  lowering->step->workspace_bytes += round_up(max64(bytes, 1), BUFFER_ALIGNMENT);
  return place;
}

Place add_counters(Lowering *lowering, int64_t count) {
  Place place = {PLACE_COUNTERS, .value = lowering->device->counter_bytes};
  lowering->device->counter_bytes += count * (int64_t)sizeof(uint32_t);
  return place;
}

static void add_action(Lowering *lowering, Action action) {
  action.variant = lowering->variant;
  PUSH(lowering->cx, (Actions *)lowering->step->code, action);
  lowering->step->launches += lowering->variant == 0;
}

void add_library_call(Lowering *lowering, LibraryCall call) { add_action(lowering, (Action){.call = call}); }

void add_launch(Lowering *lowering, GpuKernel kernel, const Place *arguments, int argument_count) {
  add_action(lowering, (Action){.kernel = kernel,
                                .arguments = COPY_ARRAY(lowering->cx, arguments, argument_count),
                                .argument_count = argument_count});
}

void add_kernel_launch(Lowering *lowering, const Place *sums) {
  const Kernel *kernel = lowering->step->kernel;
  GpuKernel generated = generate_kernel(lowering->cx, &lowering->device->limits, kernel);
  Place arguments[kernel->argument_count + 1];
  for (int i = 0; i < kernel->argument_count; i++) {
    int core = core_of_sums(kernel->arguments[i].buffer);
    arguments[i] = place_after(core < 0 ? argument_place(i, 0) : sums[core], generated.skipped_bytes[i]);
  }
  arguments[kernel->argument_count] = FAULT_PLACE;
  add_launch(lowering, generated, arguments, kernel->argument_count + generated.takes_fault);
}

static const char *template_source(Context *cx, TemplateLaunch launch, const Place *arguments, int count) {
  Text parameters = {.cx = cx}, values = {.cx = cx};
  for (int i = 0; i < count; i++) {
    const char *comma = i ? ", " : "";
    bool is_number = arguments[i].kind == PLACE_NUMBER, is_map = arguments[i].boxes;
    text_printf(&parameters, "%s%sa%d", comma,
                is_number ? "long long "
                : is_map  ? "const __grid_constant__ TensorMap "
                          : "void *",
                i);
    text_printf(&values,
                is_number ? "%sa%d"
                : is_map  ? "%s&a%d"
                          : "%sAnyPointer{a%d}",
                !i && launch.braced_arguments ? "{" : comma, i);
    if (i + 1 == launch.braced_arguments) text_append(&values, "}");
  }
  return format_string(cx,
                       "#include \"launch.cuh\"\n#include \"%s\"\n\n%s"
                       "extern \"C\" __global__ void __launch_bounds__(%d, %d) mlxrun_kernel(%s) {\n"
                       "  let_dependents_launch();\n  wait_for_dependencies();\n  %s(%s);\n}\n",
                       launch.header, launch.definitions ? launch.definitions : "", launch.threads,
                       (int)max64(launch.blocks_per_multiprocessor, 1), text_string(&parameters),
                       launch.function, text_string(&values));
}

TemplateLaunch thread_for_each(const char *header, const char *function, int64_t count) {
  return (TemplateLaunch){header, function, ceil_div(count, PLAIN_THREADS), .threads = PLAIN_THREADS};
}

static GpuKernel template_kernel(Context *cx, const Step *step, TemplateLaunch launch, const Place *arguments,
                                 int argument_count) {
  if (launch.blocks > INT32_MAX)
    fail(cx, step->call->at, "%s needs %" PRId64 " blocks of threads, more than a GPU can launch",
         node_label(step->call), launch.blocks);
  return (GpuKernel){.source = template_source(cx, launch, arguments, argument_count),
                     .grid = {(unsigned)launch.blocks, 1, 1},
                     .block = {(unsigned)launch.threads, 1, 1},
                     .shared_bytes = (unsigned)launch.shared_bytes};
}

void add_template_launch(Lowering *lowering, TemplateLaunch launch, const Place *arguments,
                         int argument_count) {
  add_launch(lowering, template_kernel(lowering->cx, lowering->step, launch, arguments, argument_count),
             arguments, argument_count);
}

void add_template_launch_with_kernel(Lowering *lowering, TemplateLaunch launch, const int64_t *skipped_bytes,
                                     const Place *arguments, int argument_count) {
  const Kernel *k = lowering->step->kernel;
  Place all[k->argument_count + 1 + argument_count];
  int at = 0;
  for (int i = 0; i < k->argument_count; i++)
    if (core_of_sums(k->arguments[i].buffer) < 0) all[at++] = argument_place(i, skipped_bytes[i]);
  all[at++] = FAULT_PLACE;
  launch.braced_arguments = at;
  for (int i = 0; i < argument_count; i++) all[at++] = arguments[i];
  add_template_launch(lowering, launch, all, at);
}

const Action *prepare_late_launch(const Running *running, TemplateLaunch launch, const Place *arguments,
                                  int argument_count) {
  Context *cx = running->cx;
  Action *action = NEW(cx, Action);
  *action = (Action){.kernel = template_kernel(cx, running->step, launch, arguments, argument_count),
                     .arguments = COPY_ARRAY(cx, arguments, argument_count),
                     .argument_count = argument_count};
  Modules modules = {0};
  action->module = modules_add(cx, &modules, &action->kernel, running->step);
  modules_compile(cx, &modules, running->device);
  modules_load(cx, &modules, running->device);
  return action;
}

static char *layout_address(const Running *running, const Layout *layout) {
  return running->addresses[layout->buffer] + layout->offset * dtype_size(layout->dtype);
}

void *place_address(const Running *running, Place place) {
  const Step *step = place.sibling ? place.sibling : running->step;
  switch (place.kind) {
  case PLACE_OPERAND: return layout_address(running, &step->operands[place.index]) + place.value;
  case PLACE_RESULT: return layout_address(running, &step->results[place.index]) + place.value;
  case PLACE_WORKSPACE: return running->addresses[running->step->workspace] + place.value;
  case PLACE_ARGUMENT: return running->addresses[step->kernel->arguments[place.index].buffer] + place.value;
  case PLACE_FAULT: return running->fault;
  case PLACE_COUNTERS: return running->counters + place.value;
  case PLACE_NUMBER:
  case PLACE_NULL: break;
  }
  return NULL;
}

void record_launch(const Running *running, const Action *action) {
  const GpuKernel *kernel = &action->kernel;
  union {
    void *address;
    int64_t number;
    TensorMap map;
  } values[action->argument_count + 1];
  void *pointers[action->argument_count + 1];
  for (int i = 0; i < action->argument_count; i++) {
    Place place = action->arguments[i];
    if (place.kind == PLACE_NUMBER)
      values[i].number = place.value;
    else if (place.boxes)
      encode_tensor_map(running->cx, &values[i].map, place_address(running, place), place.boxes);
    else
      values[i].address = place_address(running, place);
    pointers[i] = &values[i];
  }

  cudaLaunchAttribute attributes[2];
  cudaLaunchConfig_t config = {.gridDim = {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
                               .blockDim = {kernel->block[0], kernel->block[1], kernel->block[2]},
                               .dynamicSmemBytes = kernel->shared_bytes,
                               .stream = running->stream,
                               .attrs = attributes};
  if (kernel->cluster)
    attributes[config.numAttrs++] = (cudaLaunchAttribute){.id = cudaLaunchAttributeClusterDimension,
                                                          .val.clusterDim = {kernel->cluster, 1, 1}};
  // Every kernel waits for its dependencies itself, so it may be launched while they finish.
  if (running->device->limits.arch >= FIRST_ARCH_TO_OVERLAP)
    attributes[config.numAttrs++] =
        (cudaLaunchAttribute){.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .val.programmaticStreamSerializationAllowed = 1};
  CUDA(running->cx, cudaLaunchKernelExC, &config, action->module->function, pointers);
}

bool step_is_exclusive(const Step *step) {
  FOR_EACH (action, (Actions *)step->code)
    if (action->call.is_exclusive) return true;
  return false;
}

void step_record(const Running *running) { step_record_variant(running, 0); }

void step_record_variant(const Running *running, int variant) {
  FOR_EACH (action, (Actions *)running->step->code) {
    if (action->variant != variant) continue;
    if (action->call.record)
      action->call.record(running, action->call.state);
    else
      record_launch(running, action);
  }
}
