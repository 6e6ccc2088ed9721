// The outline of a kernel's source: its stages in order, and its launch.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/costs.h"
#include "cuda/generate/emitter.h"
#include "cuda/generate/rebase.h"

#define MAX_GRID_X INT32_MAX
#define GRID_ROW (1 << 30) // blocks along x when one row of them is not enough

static void emit_row_values(Emitter *e, int sweep) {
  const Kernel *k = e->k;
  bool *needed = NEW_ARRAY(e->cx, bool, k->instr_count);
  for (ValueId id = 0; id < k->instr_count; id++)
    needed[id] = is_row_value(k, &k->instrs[id]) && k->instrs[id].sweep == sweep;
  emit_stage(e, needed);
}

static const bool *sweep_needs(Emitter *e, int sweep, const bool *ready) {
  const Kernel *k = e->k;
  bool *needed = NEW_ARRAY(e->cx, bool, k->instr_count);
  double heavy = heavy_bytes(k);
  kernel_sweep_needs(k, sweep, ready, needed);
  for (ValueId id = 0; id < k->instr_count; id++)
    needed[id] =
        (needed[id] || (e->values[id].is_held && is_loaded_ahead(k, &k->instrs[id], heavy))) && !ready[id];
  return needed;
}

static void declare_sweep_state(Emitter *e, const bool *needed, const bool *ready) {
  const char *whole_cells_only = e->s->has_edge_step ? TEXT("if (u < %d) ", e->frame->steps - 1) : "";
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    const Instr *instr = &e->k->instrs[id];
    Loops cells = e->values[id].loops & ~LOOP_ELEMENT;
    if (ready[id] && is_packed(e->k, e->frame, instr) && dtype_size(instr->stored) < 4)
      emit(e, "%s%sv%d%s.stay_packed();", loop_heads(e, cells), whole_cells_only, id, subscripts(e, cells));
    if (needed[id] && instr->kind == INSTR_REDUCE) declare_accumulator(e, id);
    if (needed[id] && e->values[id].is_held) declare_value(e, id);
  }
}

static void emit_sweep(Emitter *e, int sweep, bool *ready) {
  const Kernel *k = e->k;
  const bool *needed = sweep_needs(e, sweep, ready);
  emit(e, "// Sweep %d", sweep);
  declare_sweep_state(e, needed, ready);
  open_block(e, "%s", "");
  for (ValueId id = 0; id < k->instr_count; id++)
    if (needed[id] && k->instrs[id].kind == INSTR_SCAN) declare_carry(e, id);
  if (e->s->rounds > 1) open_block(e, "FOR_ROUNDS(%" PRId64 "u) ", e->s->rounds);
  emit_round_positions(e);
  emit_stage(e, needed);
  emit_flushes(e, needed);
  if (e->s->rounds > 1) close_block(e);
  close_block(e);
  emit_group_reductions(e, needed);
  for (ValueId id = 0; id < k->instr_count; id++) ready[id] |= needed[id] && e->values[id].is_held;
}

// Memory that no step writes, such as weights, can be read while the kernels before this one still run.
static void emit_head_start(Emitter *e, bool *ready) {
  const Kernel *k = e->k;
  bool fits = e->s->held || (k->sweep_count == 1 && e->s->rounds == 1), has_any = false;
  bool *early = NEW_ARRAY(e->cx, bool, k->instr_count);
  double heavy = heavy_bytes(k);
  for (ValueId id = 0; id < k->instr_count; id++) {
    const Instr *load = &k->instrs[id];
    early[id] = is_loaded_ahead(k, load, heavy) && k->arguments[load->argument].is_fixed &&
                !load->guard_count && (fits || is_packed(k, e->frame, load));
    has_any |= early[id];
    if (!early[id] || !fits) continue;
    ready[id] = e->values[id].is_held = true;
    declare_value(e, id);
  }
  if (!has_any) return;
  open_block(e, "%s", "");
  if (e->s->rounds > 1) emit(e, "const Count round = 0;");
  emit_round_positions(e);
  if (fits) emit_stage(e, early);
  for (ValueId id = 0; id < k->instr_count && !fits; id++)
    if (early[id]) emit_prefetch(e, id);
  close_block(e);
}

static void emit_rows(Emitter *e) {
  const Schedule *s = e->s;
  emit(e, "typedef ThreadGroup<%d, %d> RowGroup;", s->thread_group,
       s->kind == SCHEDULE_COLUMNS ? s->threads / s->thread_group : 1);
  // No block may post to another that has not started.
  if (s->cluster > 1) emit(e, "cluster_arrive_unordered();");
  emit_row_positions(e);
  bool *ready = NEW_ARRAY(e->cx, bool, e->k->instr_count);
  if (s->starts_early && !e->k->bands) emit_head_start(e, ready);
  emit(e, "wait_for_dependencies();");
  if (e->k->bands) open_band(e, ready);
  for (int sweep = 0; sweep < e->k->sweep_count; sweep++) {
    emit_row_values(e, sweep);
    emit_sweep(e, sweep, ready);
  }
  emit_row_values(e, e->k->sweep_count);
  if (e->k->bands) close_band(e);
}

static void emit_pointwise(Emitter *e) {
  emit(e, "wait_for_dependencies();");
  if (e->s->kind == SCHEDULE_TILED) {
    emit_tile_origin(e);
    emit_staging(e);
    emit_tile_positions(e);
  } else {
    emit_round_positions(e);
  }
  describe_values(e);
  emit_row_values(e, 0);
}

static const char *summary_text(Emitter *e) {
  static const char *const kinds[] = {[SCHEDULE_POINTWISE] = "Pointwise",
                                      [SCHEDULE_TILED] = "Tiled",
                                      [SCHEDULE_ROWS] = "Rows",
                                      [SCHEDULE_COLUMNS] = "Columns"};
  const Schedule *s = e->s;
  return TEXT("%s: group %d, cluster %d, rounds %" PRId64 ", steps %d, repeats %d, width %d%s%s%s",
              kinds[s->kind], s->thread_group, s->cluster, s->rounds, s->frame.steps, s->frame.repeats,
              s->frame.width, s->frame.peeled ? ", peeled" : "", s->held ? ", held" : "",
              e->k->bands ? ", in bands" : "");
}

static const char *source_text(Emitter *e) {
  const Schedule *s = e->s;
  Text source = {.cx = e->cx};
  bool is_long = needs_long_indices(e->k) || s->blocks > MAX_GRID_X;
  text_printf(&source, "// %s\n#include \"scalar_rules.h\"\n", summary_text(e));
  text_append(&source, e->k->sweep_count ? "#include \"reducer_rules.h\"\n#include \"thread_groups.cuh\"\n"
                                         : "#include \"functions.cuh\"\n");
  text_printf(&source, "\ntypedef %s Index;\ntypedef %s Count;\n%s\n", is_long ? "i64" : "i32",
              is_long ? "u64" : "u32", text_string(&e->definitions));
  const char *resident = s->resident_blocks ? TEXT(", %d", s->resident_blocks) : "";
  text_printf(&source, "extern \"C\" __global__ void __launch_bounds__(%d%s) mlxrun_kernel(", s->threads,
              resident);
  for (int i = 0; i < e->k->argument_count; i++) text_printf(&source, "%schar *a%d", i ? ", " : "", i);
  if (e->takes_fault) text_printf(&source, "%sunsigned *faults", e->k->argument_count ? ", " : "");
  text_append(&source, ") {\n");
  if (e->scratch_bytes)
    text_printf(&source, "  __shared__ __align__(16) char shared_scratch[%" PRId64 "];\n", e->scratch_bytes);
  text_printf(&source, "%s}\n", text_string(&e->body));
  return text_string(&source);
}

// A reduction is given as varying with every outer axis. One that is the same for neighbouring rows, as the
// norm before a matrix-vector product is, can be shared by them along with all that follows from it.
static void make_dependence_exact(const Kernel *k, Instr *instrs) {
  for (Instr *instr = instrs; instr < instrs + k->instr_count; instr++) {
    InstrKind kind = instr->kind;
    if (kind != INSTR_REDUCE && kind != INSTR_FIELD && kind != INSTR_MAP && kind != INSTR_NARROW) continue;
    Axes operands = 0;
    for (int i = 0; i < instr->operand_count; i++) operands |= instrs[instr->operands[i]].varies;
    instr->varies &= operands;
  }
}

GpuKernel generate_kernel(Context *cx, const GpuLimits *gpu, const Kernel *given) {
  Kernel *kernel = COPY_ARRAY(cx, given, 1);
  Instr *instrs = COPY_ARRAY(cx, given->instrs, given->instr_count);
  kernel->instrs = instrs;
  make_dependence_exact(kernel, instrs);
  const int64_t *skipped_bytes = rebase_arguments(cx, kernel, instrs);
  Schedule s = choose_schedule(cx, gpu, kernel);
  Emitter e = {.cx = cx,
               .k = kernel,
               .s = &s,
               .frame = &s.frame,
               .definitions = {.cx = cx},
               .body = {.cx = cx},
               .depth = 1};
  e.values = NEW_ARRAY(cx, ValueState, kernel->instr_count);
  GpuKernel result = {.grid = {(unsigned)s.blocks, 1, 1},
                      .block = {s.threads, 1, 1},
                      .cluster = s.cluster > 1 ? s.cluster : 0,
                      .skipped_bytes = skipped_bytes};

  emit(&e, "let_dependents_launch();");
  if (s.blocks > MAX_GRID_X) {
    result.grid[0] = GRID_ROW;
    result.grid[1] = (unsigned)ceil_div(s.blocks, GRID_ROW);
    emit(&e, "const Count block = (Count)blockIdx.y * gridDim.x + blockIdx.x;");
    emit(&e, "if (block >= %" PRId64 "u) return;", s.blocks);
  } else if (s.runs_backwards) {
    emit(&e, "const Count block = gridDim.x - 1 - blockIdx.x;");
  } else {
    emit(&e, "const Count block = blockIdx.x;");
  }
  if (kernel->sweep_count) {
    describe_values(&e);
    emit_rows(&e);
  } else {
    emit_pointwise(&e);
  }
  result.source = source_text(&e);
  result.takes_fault = e.takes_fault;
  return result;
}
