// The CPU as the compiler sees it.
#include <math.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "base/text.h"
#include "cpu/blas.h"
#include "cpu/calls/scatter.h"
#include "cpu/isa.h"
#include "cpu/machine.h"
#include "cpu/program.h"

// With this many tiles to a thread, uneven shares cost little.
#define BUSY_TILES_PER_THREAD 4

static Target cpu_target(void) {
  int threads = pool_threads();
  bool is_alone = threads == 1;
  return (Target) {
    .cores = threads, .cache_bytes = cache_bytes(), .operations_per_byte = isa_lanes() / 8.0,
    .launch_operations = 2000, .busy_rows = is_alone ? 1 : BUSY_TILES_PER_THREAD * threads,
    .busy_columns = is_alone ? 1 : 1024 * threads, .short_row = 1 << 14, .short_column = 64,
    .held_row = MAX_HELD_LANES, .busy_filters = 16, .long_run = 32, .unrolled_window = 25,
    .narrows_sorts = true, .has_fast_float64 = true, .gemv_rows = 8, .few_tokens = 32,
    .multiplies_int8 = true, .fills_loads = true, .busy_scans = threads,
#if defined __x86_64__
    .has_fma = isa_chosen() != ISA_BASELINE,
#elif defined FP_FAST_FMAF
    .has_fma = true,
#endif
  };
}

static Device *open_device(Context *cx, DeviceOptions options) {
  isa_choose(cx);
  Device *device = NEW(cx, Device);
  *device = (Device){.backend = &cpu_backend,
                     .id = "cpu",
                     .name = processor_name(cx),
                     .target = cpu_target(),
                     .options = options};
  return device;
}

static void choose_isa(void *cx) { isa_choose(cx); }

static const char *describe(Context *cx) {
  Text text = {.cx = cx};
  text_printf(&text, "cpu: %s, %d thread%s\n", processor_name(cx), pool_threads(),
              pool_threads() == 1 ? "" : "s");
  if (!attempt(cx, choose_isa, cx)) text_printf(&text, "  %s\n", cx->error.message);
  text_append(&text, "  instruction sets:");
  for (Isa isa = 0; isa <= isa_supported(); isa++)
    text_printf(&text, "%s %s%s", isa ? "," : "", isa_names[isa], isa == isa_chosen() ? " (in use)" : "");
  char why[512];
  if (blas_try_load(why, sizeof why))
    text_printf(&text, "\n  %s\n", blas_description());
  else
    text_printf(&text, "\n  OpenBLAS: missing (%s)\n", why);
  return text_string(&text);
}

static bool claims(__attribute__((unused)) const Device *device, const Node *node) {
  if (node->prim == PRIM_CONTRACTION) return product_claims(node);
  if (node->prim == PRIM_CONVOLUTION) return claims_convolution(node);
  const CallRule *rule = call_rule(node);
  return rule && (!rule->claims || rule->claims(node));
}

static bool accepts(__attribute__((unused)) const Device *device, const Node *call, int operand,
                    const Layout *layout) {
  if (call->prim == PRIM_CONTRACTION) return product_accepts(call, operand, layout);
  const CallRule *rule = call_rule(call);
  return rule->accepts ? rule->accepts(call, operand, layout) : layout_is_row_major(layout);
}

static int64_t bands(const Device *device, const Kernel *rows, UNUSED const Kernel *columns,
                     int64_t saved_bytes) {
  enum { SHORT_BAND = 16, LONG_BAND = 256 }; // rows; the longest bounds the error of a float32 sum
  int64_t least = BUSY_TILES_PER_THREAD * device->target.cores, length = kernel_row_length(rows);
  if (saved_bytes <= OWN_CACHE_BYTES * device->target.cores || kernel_rows(rows) < least * SHORT_BAND ||
      length < MIN_CHAIN_REDUCTION || length > MAX_HELD_LANES)
    return 0;
  return round_up(ceil_div(kernel_rows(rows), LONG_BAND), least);
}

static bool takes_epilogue(UNUSED const Device *device, const Node *contraction, int cores,
                           EpilogueKind kind) {
  return product_takes_epilogue(contraction, cores, kind);
}

static int64_t parts(const Device *device, const Step *step) {
  const Kernel *kernel = step->kernel;
  if (is_contraction(step)) return product_parts(step);
  if (device->target.cores == 1) return 1;
  Tiling alone = choose_tiling(kernel, 1, false);
  int64_t wanted =
      (int64_t)fmin(alone.cycles / TASK_CYCLES / 2, BUSY_TILES_PER_THREAD * device->target.cores);
  return clamp64(wanted / alone.outer_tiles, 1, alone.inner_tiles);
}

static int count_stores(const Kernel *kernel) {
  int stores = 0;
  for (int i = 0; i < kernel->instr_count; i++) stores += kernel->instrs[i].kind == INSTR_STORE;
  return stores;
}

static Traffic traffic_of(const Device *device, const Step *step) {
  // There, only the processor's own prefetcher keeps up with several results at once.
  if (has_few_fill_buffers() && step->kernel->sweep_count == 0 && count_stores(step->kernel) > 2)
    return TRAFFIC_OWN_CACHE;
  // And streamed stores hold it up if they all come in the last of many sweeps.
  bool can_stream = !has_few_fill_buffers() || step->kernel->sweep_count <= 2;
  if (step->bytes > device->target.cache_bytes && can_stream) return TRAFFIC_MEMORY;
  return step->bytes > OWN_CACHE_BYTES ? TRAFFIC_SHARED_CACHE : TRAFFIC_OWN_CACHE;
}

static void lower(Context *cx, Device *device, Step *step) {
  CpuCode *code = step->code = NEW(cx, CpuCode);
  step->launches = 1;
  if (is_contraction(step)) {
    code->product = product_lower(cx, step);
    return;
  }
  if (!step->call) {
    code->tiles = tile_lower(cx, step->kernel, device->target.cores, traffic_of(device, step));
    return;
  }
  code->rule = call_rule(step->call);
  if (!code->rule) fail(cx, step->call->at, "%s does not run on the CPU", node_label(step->call));
  if (code->rule->lower) code->state = code->rule->lower(cx, step);
}

static size_t sources(Program *program, SourceFile **files) {
  Context *cx = program->cx;
  size_t count = 0;
  *files = NEW_ARRAY(cx, SourceFile, program->plan->steps.count);
  for (size_t i = 0; i < program->plan->steps.count; i++) {
    const CpuCode *code = program->plan->steps.items[i].code;
    const TileProgram *tiles = code->product ? code->product->epilogue.tiles : code->tiles;
    if (tiles) (*files)[count++] = (SourceFile){format_string(cx, "step_%zu.txt", i), tile_text(cx, tiles)};
  }
  return count;
}

static int64_t free_bytes(__attribute__((unused)) Device *device) { return free_memory_bytes(); }

const Backend cpu_backend = {
    .open = open_device,
    .describe = describe,
    .claims = claims,
    .accepts = accepts,
    .takes_epilogue = takes_epilogue,
    .scatter_method = cpu_scatter_method,
    .parts = parts,
    .bands = bands,
    .lower = lower,
    .prepare = cpu_prepare,
    .sources = sources,
    .free_bytes = free_bytes,
    .hold = cpu_hold,
    .reads_in_place = true,
    .allocate = cpu_allocate,
    .write = cpu_write,
    .run = cpu_run,
    .time = cpu_time,
    .finish = cpu_finish,
    .read = cpu_read,
};
