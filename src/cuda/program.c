#include "cuda/program.h"

#include "base/numbers.h"
#include "base/quota.h"
#include "base/text.h"
#include "cuda/calls.h"
#include "cuda/calls/cudnn/cudnn.h"
#include "cuda/transfer.h"
#include "cuda/tune.h"

static CudaDevice *device_of(const Program *program) { return (CudaDevice *)program->device; }

static const char *describe(Context *cx) {
  CudaLibrary *const libraries[] = {&cudart_library, &nvrtc_library, CALL_LIBRARIES, cudnn_library()};
  Text text = {.cx = cx};
  text_append(&text, describe_gpus(cx));
  for (size_t i = 0; i < COUNT_OF(libraries) && libraries[i]; i++) {
    const char *path = cuda_library_path(cx, libraries[i]);
    text_printf(&text, "  %s: %s\n", libraries[i]->file, path ? path : "not found");
  }
  return text_string(&text);
}

static int64_t bands(const Device *device, const Kernel *rows, const Kernel *columns, int64_t saved_bytes) {
  if (saved_bytes <= device->target.cache_bytes) return 0;
  return generate_bands(&((const CudaDevice *)device)->limits, rows, columns);
}

static int64_t parts(const Device *device, const Step *step) {
  const CudaDevice *gpu = (const CudaDevice *)device;
  return step->call ? contraction_parts(gpu, step) : generate_parts(&gpu->limits, step->kernel);
}

static void lower(Context *cx, Device *device, Step *step) {
  Lowering lowering = {cx, (CudaDevice *)device, .step = step};
  step->code = NEW(cx, Actions);
  step->launches = 0;
  step->workspace_bytes = 0;
  if (step->call)
    call_lower(&lowering);
  else
    add_kernel_launch(&lowering, NULL);
}

static Program *prepare(Context *cx, Device *device, const Plan *plan) {
  CudaProgram *program = NEW(cx, CudaProgram);
  program->base = (Program){cx, device, .plan = plan};
  program->counter_bytes = ((CudaDevice *)device)->counter_bytes;
  for (size_t i = 0; i < plan->steps.count; i++) {
    const Step *step = &plan->steps.items[i];
    FOR_EACH (action, (Actions *)step->code) {
      if (!action->call.record) action->module = modules_add(cx, &program->modules, &action->kernel, step);
    }
  }
  modules_compile(cx, &program->modules, (CudaDevice *)device);
  return &program->base;
}

static size_t sources(Program *base, SourceFile **files) {
  const Modules *modules = &((CudaProgram *)base)->modules;
  *files = NEW_ARRAY(base->cx, SourceFile, modules->all.count);
  for (size_t i = 0; i < modules->all.count; i++) {
    const Module *module = modules->all.items[i];
    const char *name = format_string(base->cx, "%03zu_%.60s.cu", i, step_label(base->cx, module->step));
    (*files)[i] = (SourceFile){name, module->kernel->source};
  }
  return modules->all.count;
}

static int64_t free_bytes(Device *base) {
  CudaDevice *device = (CudaDevice *)base;
  if (!device->is_present) return 0;
  size_t available, total;
  device_stream(device->cx, device);
  CUDA(device->cx, cudaMemGetInfo, &available, &total);
  // Where the GPU shares the host's memory, CUDA counts the page cache as used.
  int64_t of_host = device->is_integrated ? quota_free_bytes(THIS_SYSTEM, WITHOUT_SWAP) : 0;
  return max64((int64_t)available, min64(of_host, (int64_t)total));
}

// A vector load reads all of the aligned bytes around an element.
static void *allocate_alone(Context *cx, int64_t bytes) {
  return cuda_allocate(cx, round_up(max64(bytes, 1), VECTOR_BYTES));
}

static void *hold(Context *cx, Device *device, const void *host, int64_t bytes) {
  device_stream(cx, (CudaDevice *)device);
  void *memory = allocate_alone(cx, bytes);
  upload(cx, (CudaDevice *)device, memory, host, bytes);
  return memory;
}

static void place_separately(CudaProgram *program) {
  const Plan *plan = program->base.plan;
  for (size_t i = 0; i < plan->buffers.count; i++)
    if (!program->addresses[i])
      program->addresses[i] = allocate_alone(program->base.cx, plan->buffers.items[i].bytes);
  program->fault = cuda_allocate(program->base.cx, sizeof *program->fault);
}

// The arena, then the other buffers, then the fault word.
static void place_together(CudaProgram *program) {
  const Plan *plan = program->base.plan;
  int64_t *offsets = NEW_ARRAY(program->base.cx, int64_t, plan->buffers.count);
  int64_t end = round_up(plan->arena_bytes, BUFFER_ALIGNMENT);
  for (size_t i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = &plan->buffers.items[i];
    offsets[i] = buffer->kind == BUFFER_ARENA ? buffer->offset : end;
    if (buffer->kind != BUFFER_ARENA && !program->addresses[i])
      end += round_up(buffer->bytes, BUFFER_ALIGNMENT);
  }
  char *block = cuda_allocate(program->base.cx, end + (int64_t)sizeof *program->fault);
  for (size_t i = 0; i < plan->buffers.count; i++)
    if (!program->addresses[i]) program->addresses[i] = block + offsets[i];
  program->fault = (uint32_t *)(block + end);
}

Running program_running(const CudaProgram *program, StepId step) {
  CudaDevice *device = device_of(&program->base);
  return (Running){program->base.cx,
                   device,
                   device->stream,
                   program->base.plan,
                   &program->base.plan->steps.items[step],
                   program->addresses,
                   program->fault,
                   program->counters};
}

static void set_up_calls(const CudaProgram *program) {
  for (StepId id = 0; id < (StepId)program->base.plan->steps.count; id++) {
    Running running = program_running(program, id);
    FOR_EACH (action, (Actions *)running.step->code) {
      if (action->call.setup) action->call.setup(&running, action->call.state);
    }
    keep_fastest_variant(&running);
  }
}

static void write_buffer(Program *base, BufferId buffer, const void *host) {
  range_push("upload");
  upload(base->cx, device_of(base), ((CudaProgram *)base)->addresses[buffer], host,
         base->plan->buffers.items[buffer].bytes);
  range_pop();
}

static void allocate_program(Program *base) {
  CudaProgram *program = (CudaProgram *)base;
  Context *cx = base->cx;
  const Plan *plan = base->plan;
  cudaStream_t stream = device_stream(cx, device_of(base));
  program->addresses = NEW_ARRAY(cx, char *, plan->buffers.count);
  program->copies = NEW_ARRAY(cx, void *, plan->buffers.count);
  for (BufferId id = 0; id < (BufferId)plan->buffers.count; id++)
    program->addresses[id] = shared_memory(base, id);
  if (base->device->options.separate_buffers)
    place_separately(program);
  else
    place_together(program);
  modules_load(cx, &program->modules, device_of(base));
  if (program->counter_bytes) {
    program->counters = cuda_allocate(cx, program->counter_bytes);
    CUDA(cx, cudaMemsetAsync, program->counters, 0, (size_t)program->counter_bytes, stream);
  }
  set_up_calls(program);

  _Static_assert(NO_FAULT == UINT32_MAX, "every byte of NO_FAULT is 0xFF");
  if (plan->faults.count) CUDA(cx, cudaMemsetAsync, program->fault, 0xFF, sizeof *program->fault, stream);
  for (BufferId id = 0; id < (BufferId)plan->buffers.count; id++)
    if (plan->buffers.items[id].kind == BUFFER_CONSTANT && !shared_memory(base, id))
      write_buffer(base, id, plan->buffers.items[id].data);
}

static uint32_t finish(Program *base) {
  uint32_t fault = NO_FAULT;
  download(base->cx, device_of(base), &fault, ((CudaProgram *)base)->fault,
           base->plan->faults.count ? sizeof fault : 0);
  return fault;
}

static const void *read_buffer(Program *base, BufferId buffer) {
  CudaProgram *program = (CudaProgram *)base;
  int64_t bytes = base->plan->buffers.items[buffer].bytes;
  if (!program->copies[buffer]) program->copies[buffer] = allocate(base->cx, (size_t)bytes, 1);
  range_push("download");
  download(base->cx, device_of(base), program->copies[buffer], program->addresses[buffer], bytes);
  range_pop();
  return program->copies[buffer];
}

const Backend cuda_backend = {
    .open = device_open,
    .describe = describe,
    .claims = call_claims,
    .accepts = call_accepts,
    .takes_epilogue = contraction_takes_epilogue,
    .shares_launch = contraction_shares_launch,
    .scatter_method = scatter_method,
    .parts = parts,
    .bands = bands,
    .lower = lower,
    .prepare = prepare,
    .serve_compiler = compiler_serve,
    .sources = sources,
    .free_bytes = free_bytes,
    .hold = hold,
    .allocate = allocate_program,
    .write = write_buffer,
    .run = program_run,
    .time = program_time,
    .finish = finish,
    .read = read_buffer,
};
