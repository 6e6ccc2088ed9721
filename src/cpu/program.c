#include "cpu/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "cpu/prepacked.h"

#define PAGE_BYTES 4096

typedef struct {
  Span span;
  char *copy;    // the program's own memory for an input or a constant that cannot be read in place
  int alignment; // that its readers need
} Memory;

typedef struct {
  Program base;
  Memory *memory; // by buffer
  char *scratch;
  int64_t scratch_pitch;
  Span *spans;      // room for any kernel's arguments
  void **addresses; // and for any call's operands and results
  uint32_t fault;
  StepId steps_run;          // from the first
  PrepackedCores *prepacked; // once the weights are known to be used again
} CpuProgram;

Program *cpu_prepare(Context *cx, Device *device, const Plan *plan) {
  CpuProgram *p = NEW(cx, CpuProgram);
  *p = (CpuProgram){.base = {cx, device, .plan = plan},
                    .memory = NEW_ARRAY(cx, Memory, plan->buffers.count),
                    .fault = NO_FAULT};
  int64_t most = 0;
  for (size_t i = 0; i < plan->steps.count; i++) {
    const Step *step = &plan->steps.items[i];
    const CpuCode *code = step->code;
    most = max64(most, max64(step->kernel ? step->kernel->argument_count : 0,
                             step->operand_count + step->result_count));
    if (code->tiles)
      p->scratch_pitch = max64(p->scratch_pitch, round_up(code->tiles->scratch_bytes, PAGE_BYTES));
    for (int n = 0; code->rule && !code->rule->reads_unaligned && n < step->operand_count; n++) {
      int *alignment = &p->memory[step->operands[n].buffer].alignment;
      *alignment = (int)max64(*alignment, dtype_size(step->operands[n].dtype));
    }
  }
  p->spans = NEW_ARRAY(cx, Span, most);
  p->addresses = NEW_ARRAY(cx, void *, most);
  return &p->base;
}

char *aligned_memory(Context *cx, int64_t bytes) {
  char *start = allocate_pages(cx, (size_t)bytes + BUFFER_ALIGNMENT);
  return start + -(uintptr_t)start % BUFFER_ALIGNMENT;
}

static void free_separate(void *holder) { free(*(void **)holder); }

static char *own_memory(CpuProgram *p, int64_t bytes) {
  Context *cx = p->base.cx;
  if (!p->base.device->options.separate_buffers) return aligned_memory(cx, bytes);
  void **holder = NEW(cx, void *);
  context_defer(cx, free_separate, holder);
  if (posix_memalign(holder, BUFFER_ALIGNMENT, (size_t)max64(bytes, 1)) != 0)
    fail_machine(cx, "out of memory");
  return *holder;
}

void cpu_write(Program *program, BufferId input, const void *host) {
  CpuProgram *p = (CpuProgram *)program;
  const Buffer *buffer = &program->plan->buffers.items[input];
  Memory *memory = &p->memory[input];
  char *start = (char *)host;
  if (buffer->is_state || !buffer->bytes ||
      (memory->alignment && (uintptr_t)host % (unsigned)memory->alignment)) {
    if (!memory->copy) memory->copy = own_memory(p, buffer->bytes);
    start = memory->copy;
    if (buffer->bytes) memmove(start, host, (size_t)buffer->bytes);
  }
  memory->span = (Span){start, start + buffer->bytes};
}

void *cpu_hold(Context *cx, __attribute__((unused)) Device *device, const void *host, int64_t bytes) {
  return memcpy(aligned_memory(cx, bytes), host, (size_t)bytes);
}

static void *layout_address(const Program *program, const Layout *layout) {
  const CpuProgram *p = (const CpuProgram *)program;
  return p->memory[layout->buffer].span.start + layout->offset * dtype_size(layout->dtype);
}

static void prepack(CpuProgram *p) {
  if (!p->prepacked) p->prepacked = prepack_weights(&p->base, layout_address);
}

void cpu_allocate(Program *program) {
  CpuProgram *p = (CpuProgram *)program;
  const Plan *plan = program->plan;
  int64_t arena_bytes = plan->arena_bytes + BUFFER_ALIGNMENT; // so that the last buffer too is read in place
  char *arena = program->device->options.separate_buffers ? NULL : aligned_memory(program->cx, arena_bytes);
  for (BufferId id = 0; id < (BufferId)plan->buffers.count; id++) {
    const Buffer *buffer = &plan->buffers.items[id];
    char *shared = shared_memory(program, id);
    if (shared) p->memory[id] = (Memory){.span = {shared, shared + buffer->bytes}, .copy = shared};
    if (buffer->kind == BUFFER_CONSTANT && !shared) cpu_write(program, id, buffer->data);
    if (buffer->kind != BUFFER_ARENA) continue;
    char *start = arena ? arena + buffer->offset : own_memory(p, buffer->bytes);
    p->memory[id].span = (Span){start, arena ? arena + arena_bytes : start + buffer->bytes};
  }
  p->scratch = aligned_memory(program->cx, p->scratch_pitch * pool_threads());
  if (program->share) prepack(p);
}

// What passes between a call and its kernel has no span until the call gives it one.
static const Span *argument_spans(CpuProgram *p, const Kernel *kernel) {
  for (int i = 0; i < kernel->argument_count; i++) {
    BufferId buffer = kernel->arguments[i].buffer;
    p->spans[i] = core_of_sums(buffer) < 0 ? p->memory[buffer].span : (Span){0};
  }
  return p->spans;
}

static void run_call(CpuProgram *p, const Step *step, const CpuCode *code) {
  void **operands = p->addresses, **results = operands + step->operand_count;
  for (int i = 0; i < step->operand_count; i++) operands[i] = layout_address(&p->base, &step->operands[i]);
  for (int i = 0; i < step->result_count; i++) results[i] = layout_address(&p->base, &step->results[i]);
  Call call = {.step = step,
               .state = code->state,
               .operands = (const void *const *)operands,
               .results = results,
               .arguments = step->kernel ? argument_spans(p, step->kernel) : NULL,
               .workspace = step->workspace_bytes ? p->memory[step->workspace].span.start : NULL,
               .fault = &p->fault};
  if (code->product)
    product_run(code->product, &call, call.arguments,
                p->prepacked ? p->prepacked[step - p->base.plan->steps.items] : (PrepackedCores){0});
  else
    code->rule->run(&call);
}

void cpu_run(Program *program, StepId first, StepId end) {
  CpuProgram *p = (CpuProgram *)program;
  if (first < p->steps_run) prepack(p);
  p->steps_run = (StepId)max64(p->steps_run, end);
  for (StepId id = first; id < end; id++) {
    const Step *step = &program->plan->steps.items[id];
    const CpuCode *code = step->code;
    if (code->tiles)
      tile_run(code->tiles, argument_spans(p, step->kernel), p->scratch, p->scratch_pitch, &p->fault);
    else
      run_call(p, step, code);
  }
}

void cpu_time(Program *program, StepId first, StepId end, int count, double *milliseconds) {
  prepack((CpuProgram *)program);
  for (int i = 0; i < count; i++) {
    double start = clock_ms();
    cpu_run(program, first, end);
    milliseconds[i] = clock_ms() - start;
  }
}

uint32_t cpu_finish(Program *program) { return ((CpuProgram *)program)->fault; }

const void *cpu_read(Program *program, BufferId buffer) {
  return ((CpuProgram *)program)->memory[buffer].span.start;
}
