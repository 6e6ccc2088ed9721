// The source and the launches of our own kernels for a contraction.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls/products/cublas.h"
#include "cuda/calls/products/tactics.h"
#include "cuda/calls/products/windows.h"
#include "graph/packed/formats.h"

enum { BAND_ROWS = 2048, EARLY_BYTES = 64 << 10, SORT_THREADS = 1024, SHORT_EPILOGUE = 16 };

typedef struct {
  Text parameters;
  VEC(Place) places;
} Signature;

// An operand, or its realigned copy.
typedef struct {
  Layout layout;
  Place place;
} StoredOperand;

// Of one contraction in a launch.
typedef struct {
  Lowering *lowering;
  const Step *step;
  const Problem *p;
  const Tactic *t;
  Contraction c;
  Text form;
  Signature *signature;
  StoredOperand x, weights[MAX_CORES]; // the latter's first parts
} Writer;

#define TEXT(...) format_string(w->lowering->cx, __VA_ARGS__)

// The offset of the item whose row-major number over the first `rank` axes is in the variable `i`.
static const char *offset_text(const Writer *w, const Layout *layout, int rank, int64_t scale) {
  const char *text = "0";
  int64_t low = 1;
  for (int axis = rank - 1; axis >= 0; low *= layout->shape.dims[axis--]) {
    if (layout->shape.dims[axis] == 1 || !layout->strides[axis]) continue;
    const char *wrap = axis ? TEXT(" %% %" PRId64 "u", layout->shape.dims[axis]) : "";
    text = TEXT("%s + i / %" PRId64 "u%s * %" PRId64 "ll", text, low, wrap, layout->strides[axis] * scale);
  }
  return text;
}

static const char *format_text(const Writer *w, const ProductOperand *operand, int length) {
  PackedForm form = operand->form;
  if (is_ggml_format(form.format))
    return TEXT("Ggml<Block_%s<%d>>", packed_info[form.format].name, operand->alignment);
  if (form.format == PACKED_AFFINE)
    return TEXT("Affine<%d, %d, Tiled_%s, %d>", form.bits, form.group_size, dtype_name(operand->scale_type),
                operand->alignment);
  if (form.bits) return TEXT("Microscaled<%d, %d, %d>", form.bits, form.group_size, operand->alignment);
  bool is_whole = !operand->is_k_major || w->p->grouping != GROUPING_SEGMENTS;
  return TEXT("Plain<Tiled_%s, %d, %d, %s>", form.format == PACKED_FP8 ? "e4m3" : dtype_name(operand->stored),
              length, operand->alignment, is_whole ? "true" : "false");
}

// Whether a line may end within an aligned piece.
static bool ends_unevenly(const Problem *p, const ProductOperand *operand) {
  int64_t length = operand->is_k_major ? p->k : operand == &p->x ? p->m : p->n;
  return part_bytes(operand, 0, length) % VECTOR_BYTES ||
         (operand->form.bits && part_bytes(operand, 1, length) % VECTOR_BYTES);
}

static void write_operand(Writer *w, const ProductOperand *operand) {
  bool is_x = operand == &w->p->x;
  const Layout *parts = &w->step->operands[CONTRACTION_WEIGHTS],
               *first = is_x ? &w->x.layout : &w->weights->layout;
  int count = is_x ? 1 : w->c.part_count, rank = first->shape.rank;
  const char *lines = TEXT("%" PRId64, operand->line_bytes),
             *matrices = offset_text(w, first, rank - 2, dtype_size(first->dtype));
  for (int i = 1; i < count; i++) {
    int size = dtype_size(parts[i].dtype);
    lines = TEXT("part == %d ? %" PRId64 " : %s", i, parts[i].strides[rank - 2] * size, lines);
    matrices = TEXT("part == %d ? %s : %s", i, offset_text(w, &parts[i], rank - 2, size), matrices);
  }
  text_printf(
      &w->form,
      "  struct %s {\n    typedef %s Format;\n    typedef Tiled_%s Rounding;\n"
      "    static constexpr int LOADER = %d, PARTS = %d, IS_K_MAJOR = %d, IS_BATCHED = %d, SLAB_STEPS = %d;\n"
      "    static constexpr bool ENDS_UNEVENLY = %d;\n"
      "    static constexpr int alignment(int part) { return part ? %d : %d; }\n"
      "    static INLINE i64 line_bytes(int part) { return %s; }\n"
      "    static INLINE i64 matrix_bytes(int part, unsigned i) { return %s; }\n  };\n",
      is_x ? "X" : "Weights",
      format_text(w, operand, is_x && w->t->kind == TACTIC_GEMV ? 8 : unit_length(operand)),
      dtype_name(is_x ? DT_FLOAT32 : w->p->rounding), is_x ? w->t->x_loader : w->t->weights_loader, count,
      operand->is_k_major, operand->matrix_bytes != 0, slab_steps(w->t, operand),
      ends_unevenly(w->p, operand), operand->scale_alignment, operand->alignment, lines, matrices);
}

static void write_index(Writer *w, const char *name, int operand) {
  const char *offset =
      operand ? offset_text(w, &w->step->operands[operand], w->step->call->shape.rank - 2, 1) : "0";
  text_printf(&w->form, "  static INLINE i64 %s(unsigned i) { return %s; }\n", name, offset);
}

static int sort_threads(const Problem *p) {
  return (int)min64(round_up(ceil_div(p->batch, 4), WARP), SORT_THREADS);
}

static void write_constants(Writer *w) {
  const Problem *p = w->p;
  const Tactic *t = w->t;
  const Layout *bounds = &w->step->operands[w->c.groups];
  double step_bytes = t->depth * p->weights.bits / 8,
         lines = p->cores * (t->is_swapped ? t->tile_a : t->tile_b);
  int64_t early_steps = p->weights.is_fixed && p->grouping == GROUPING_NONE
                            ? (int64_t)(EARLY_BYTES / step_bytes / lines) + 1
                            : 0;
  const struct {
    const char *name;
    int64_t value;
  } constants[] = {
      {"BATCH", p->batch},
      {"M", p->m},
      {"N", p->n},
      {"K", p->k},
      {"CORES", p->cores},
      {"GROUPING", p->grouping},
      {"EXPERTS", p->experts},
      {"GATHERS_X", w->c.attrs->gathers_x},
      {"BOUNDS_STRIDE", p->grouping == GROUPING_SEGMENTS ? bounds->strides[bounds->shape.rank - 1] : 0},
      {"BLOCK", max64(w->c.attrs->block, 1)},
      {"HAS_WINDOWS", p->taps > 0},
      {"SORTS", t->sorts},
      {"SORT_THREADS", t->sorts ? sort_threads(p) : 0},
      {"REDUCES", p->kind != EPILOGUE_POINTWISE},
      {"IS_SWAPPED", t->is_swapped},
      {"TILE_A", t->tile_a},
      {"TILE_B", t->tile_b},
      {"DEPTH", t->depth},
      {"FRAGMENTS", t->fragments},
      {"A_TILES", t->a_tiles},
      {"GOES_BACKWARDS", w->step->kernel->prefers_backwards},
      {"BAND", min64(round_up(BAND_ROWS / t->tile_a, t->cluster), t->a_tiles)},
      {"B_PARTS", t->b_parts},
      {"B_TILES_PER_PART", t->b_tiles_per_part},
      {"K_PARTS", t->k_parts},
      {"STEPS_PER_PART", t->steps_per_part},
      {"THREADS", t->threads},
      {"WARPS_PER_TILE", t->warps_per_tile},
      {"STAGES", t->stages},
      {"AHEAD", t->ahead},
      {"EARLY_STEPS", early_steps},
      {"STEPS_AT_ONCE", t->uses_registers ? slab_steps(t, &p->weights) : 1},
      {"SCALES_SPAN", t->uses_registers ? slab_span(p, t, 1) : 0},
      {"SCALES_SUMS", t->scales_sums},
      {"BOXED_PARTS", t->boxed_parts},
      {"STAGE_THREADS", t->stage_threads},
      {"UNROLLS_EPILOGUE", !p->is_ragged && p->epilogue_operations <= SHORT_EPILOGUE},
      {"IDLE_BYTES", 4 * idle_registers(p, t)},
      {"IS_RAGGED", p->is_ragged},
      {"IS_PERMUTED", t->is_permuted},
      {"PRODUCERS", t->producers},
      {"CONSUMERS", t->warps / 4},
      {"PING_PONGS", t->ping_pongs},
      {"CLUSTER", t->cluster},
      {"PRODUCER_REGISTERS", t->producer_registers},
      {"CONSUMER_REGISTERS", t->consumer_registers},
      {"SHARED_BYTES", t->shared_bytes},
  };
  for (size_t i = 0; i < COUNT_OF(constants); i++)
    text_printf(&w->form, "%s%s = %" PRId64 "%s", i % 5 ? " " : "  static constexpr int ", constants[i].name,
                constants[i].value, i % 5 == 4 || i + 1 == COUNT_OF(constants) ? ";\n" : ",");
}

static void write_form(Writer *w) {
  text_printf(&w->form, "struct Form {\n  typedef Tiled_%s Type;\n",
              w->t->uses_fp8 ? "e4m3" : dtype_name(w->p->type));
  write_constants(w);
  if (w->p->taps) {
    const Convolution c = convolution_of(w->step->call);
    text_append(&w->form, windows_text(w->lowering->cx, &c));
  }
  write_operand(w, &w->p->x);
  write_operand(w, &w->p->weights);
  write_index(w, "group_at", w->c.groups);
  write_index(w, "x_place_at", w->c.x_places);
  text_append(&w->form, "};\n");
}

// Adds a parameter, and gives the expression that passes it on.
static const char *pass(Writer *w, Place place) {
  if (place.kind == PLACE_NULL) return "nullptr";
  size_t index = w->signature->places.count;
  place.sibling = w->step == w->lowering->step ? NULL : w->step;
  bool is_map = place.boxes;
  PUSH(w->lowering->cx, &w->signature->places, place);
  text_printf(&w->signature->parameters, "%s%sa%zu", index ? ", " : "",
              is_map ? "const __grid_constant__ TensorMap " : "void *", index);
  return TEXT(is_map ? "&a%zu" : "AnyPointer{a%zu}", index);
}

static Place with_boxes(const Writer *w, Place place, TensorBoxes boxes) {
  place.boxes = COPY_ARRAY(w->lowering->cx, &boxes, 1);
  return place;
}

static TensorBoxes tile_boxes(const Writer *w, const ProductOperand *operand, const Layout *layout) {
  bool is_a = (operand == &w->p->weights) == w->t->is_swapped;
  uint64_t across = operand == &w->p->x ? w->p->m : w->p->n, depth = w->p->k, line = operand->line_bytes;
  uint64_t matrices =
      operand->matrix_bytes ? shape_size((Shape){layout->shape.rank - 2, layout->shape.dims}) : 1;
  uint32_t lines = !operand->is_k_major ? w->t->depth
                   : is_a               ? w->t->tile_a
                                        : w->t->tile_b / (int)max64(w->t->cluster, tactic_b_halves(w->t));
  TensorBoxes boxes = {
      dtype_size(layout->dtype),
      {w->t->depth, lines, 1, 1, 1},
      {operand->is_k_major ? depth : across, operand->is_k_major ? across : depth, 1, 1, matrices},
      .byte_strides = {line, line, line, operand->matrix_bytes ? (uint64_t)operand->matrix_bytes : line}};
  if (w->p->taps && operand == &w->p->x) {
    const Convolution c = convolution_of(w->step->call);
    return window_boxes(w->lowering->cx, &c, layout, lines);
  }
  // See load_filters.
  if (w->p->channels % w->t->depth) {
    boxes.extents[!operand->is_k_major] = w->p->channels;
    boxes.extents[3] = w->p->taps;
    boxes.byte_strides[2] = w->p->channels * (operand->is_k_major ? (uint64_t)boxes.element_bytes : line);
  }
  // See Accumulators::finish.
  if (w->t->is_permuted && !is_a)
    boxes = (TensorBoxes){boxes.element_bytes,
                          {w->t->depth, 2, 4, 4, lines / 32},
                          {depth, 2, 4, 4, matrices * across / 32},
                          .byte_strides = {line, 8 * line, 2 * line, 32 * line}};
  return boxes;
}

// See WeightSlabs::start_boxes.
static TensorBoxes slab_boxes(const Writer *w, const Layout *layout, int part) {
  int rank = layout->shape.rank;
  uint64_t line = part ? layout->strides[rank - 2] * dtype_size(layout->dtype) : w->p->weights.line_bytes,
           matrix = matrix_stride(layout);
  return (TensorBoxes){8,
                       {slab_pitch(&w->p->weights, part, slab_span(w->p, w->t, part), slab_residue(w->t)) / 8,
                        w->t->tile_a, 1, 1, 1},
                       {part_bytes(&w->p->weights, part, w->p->k) / 8, w->p->n, 1, 1,
                        matrix ? shape_size((Shape){rank - 2, layout->shape.dims}) : 1},
                       .byte_strides = {line, line, line, matrix ? matrix : line}};
}

static const char *pass_x(Writer *w) {
  if (w->t->x_loader != LOADER_TMA) return TEXT("{{%s}}", pass(w, w->x.place));
  return TEXT("{{}, {%s}}", pass(w, with_boxes(w, w->x.place, tile_boxes(w, &w->p->x, &w->x.layout))));
}

static int first_part(const Writer *w, int core) {
  return core * w->step->call->operand_count + CONTRACTION_WEIGHTS;
}

static const char *pass_weights(Writer *w, int core) {
  int first = first_part(w, core);
  const char *parts = "", *maps = "";
  for (int i = 0; i < w->c.part_count; i++) {
    const Layout *layout = i ? &w->step->operands[first + i] : &w->weights[core].layout;
    Place place = i ? operand_place(first + i) : w->weights[core].place;
    if (w->t->weights_loader == LOADER_TMA)
      place = with_boxes(w, place, tile_boxes(w, &w->p->weights, layout));
    if (i < w->t->boxed_parts) place = with_boxes(w, place, slab_boxes(w, layout, i));
    const char *passed = pass(w, place);
    parts = TEXT("%s%s%s", parts, i ? ", " : "", place.boxes ? "nullptr" : passed);
    if (place.boxes) maps = TEXT("%s%s%s", maps, i ? ", " : "", passed);
  }
  return TEXT("{{%s}, {%s}}", parts, maps);
}

// In the order of the members of Operands.
static const char *pass_operands(Writer *w) {
  const Problem *p = w->p;
  const Tactic *t = w->t;
  Lowering *lowering = w->lowering;
  const char *text = TEXT("%s, {", pass_x(w));
  for (int core = 0; core < p->cores; core++)
    text = TEXT("%s%s%s", text, core ? ", " : "", pass_weights(w, core));
  text = TEXT("%s}, %s", text, pass(w, w->c.groups ? operand_place(w->c.groups) : NULL_PLACE));
  text = TEXT("%s, %s, {", text, pass(w, w->c.x_places ? operand_place(w->c.x_places) : NULL_PLACE));
  const int64_t sorted_words[] = {1, 3 * t->items, p->batch * p->m, p->batch * p->m};
  for (size_t i = 0; t->sorts && i < COUNT_OF(sorted_words); i++)
    text = TEXT("%s%s%s", text, i ? ", " : "", pass(w, add_workspace(lowering, 4 * sorted_words[i])));
  if (t->k_parts == 1) return TEXT("%s}, nullptr, nullptr", text);
  text = TEXT(
      "%s}, %s", text,
      pass(w, add_workspace(lowering, t->items * t->tile_a * t->tile_b * p->cores * (int64_t)sizeof(float))));
  return TEXT("%s, %s", text, pass(w, add_counters(lowering, t->items / t->k_parts * t->warps_per_tile)));
}

static const char *pass_epilogue(Writer *w, const GpuEpilogue *epilogue) {
  const Kernel *k = w->step->kernel;
  const char *text = "";
  for (int i = 0; i < k->argument_count; i++)
    if (core_of_sums(k->arguments[i].buffer) < 0)
      text = TEXT("%s%s, ", text, pass(w, argument_place(i, epilogue->skipped_bytes[i])));
  return TEXT("%s%s", text, pass(w, FAULT_PLACE));
}

static void launch(Lowering *lowering, const Signature *signature, GpuKernel kernel, int resident,
                   const char *definitions, const char *body) {
  kernel.source = format_string(
      lowering->cx,
      "%s\nextern \"C\" __global__ void __launch_bounds__(%u, %d) mlxrun_kernel(%s) {\n  let_dependents_launch();\n%s}\n",
      definitions, kernel.block[0], resident, text_string(&signature->parameters), body);
  add_launch(lowering, kernel, signature->places.items, (int)signature->places.count);
}

static const char *includes(const Writer *w, const char *function) {
  return TEXT("#include \"%s.cuh\"\n%s", function,
              is_ggml_format(w->p->weights.form.format) ? "#include \"ggml_formats.cuh\"\n" : "");
}

static void add_sort(const Writer *w, const char *operands) {
  launch(w->lowering, w->signature,
         (GpuKernel){.grid = {w->p->experts, 1, 1}, .block = {sort_threads(w->p), 1, 1}}, 1,
         TEXT("%s\n%s", includes(w, "sort_by_expert"), text_string(&w->form)),
         TEXT("  sort_by_expert<Form>({%s});\n", operands));
}

static EpilogueFrame epilogue_frame(const Problem *p, const Tactic *t) {
  EpilogueFrame frame = {p->batch * p->m, p->n,       p->cores,
                         .steps = 1,      .width = 1, .steps_are_columns = p->kind == EPILOGUE_REDUCES_M};
  if (p->kind != EPILOGUE_POINTWISE)
    frame.steps = 2 * t->fragments;
  else if (t->kind != TACTIC_GEMV)
    frame.width = p->is_ragged ? 1 : EPILOGUE_RUN, frame.steps = 2 * EPILOGUE_RUN / frame.width;
  frame.preloaded_bytes = t->kind == TACTIC_GEMV ? INT32_MAX : p->is_ragged ? 0 : 4 * spare_registers(p, t);
  return frame;
}

static StoredOperand stored_operand(const Writer *w, int operand, bool realigns, bool depth_is_last) {
  const Layout *layout = &w->step->operands[operand];
  if (!realigns) return (StoredOperand){*layout, operand_place(operand)};
  int along = line_axis(layout, depth_is_last);
  return (StoredOperand){
      realigned_layout(layout, along, NEW_ARRAY(w->lowering->cx, int64_t, layout->shape.rank)),
      add_realigned_lines(w->lowering, operand_place(operand), layout, along)};
}

static void find_operands(Writer *w) {
  w->x = stored_operand(w, CONTRACTION_X, w->t->realigns & REALIGNS_X, true);
  for (int core = 0; core < w->p->cores; core++)
    w->weights[core] =
        stored_operand(w, first_part(w, core), w->t->realigns & REALIGNS_WEIGHTS, w->c.attrs->is_transposed);
}

// The blocks go to each sibling in turn.
void add_own_contractions(Lowering *lowering, const Problem *problems, const Tactic *tactics) {
  static const char *const functions[] = {
      [TACTIC_GEMV] = "gemv", [TACTIC_MMA] = "mma_gemm", [TACTIC_WGMMA] = "wgmma_gemm"};
  Context *cx = lowering->cx;
  const Tactic *first = tactics;
  Signature signature = {.parameters = {.cx = cx}};
  Text heading = {.cx = cx}, definitions = {.cx = cx}, body = {.cx = cx};
  GpuKernel kernel = {
      .grid = {0, 1, 1}, .block = {first->threads, 1, 1}, .cluster = first->cluster > 1 ? first->cluster : 0};
  int index = 0;
  for (const Step *step = lowering->step; step; step = step->sibling, index++) {
    const Tactic *t = &tactics[index];
    const Problem problem = realigned_problem(&problems[index], t);
    Writer writer =
               {lowering, step, &problem, t, contraction_of(step->call), {.cx = cx}, .signature = &signature},
           *w = &writer;
    find_operands(w);
    write_form(w);
    const char *operands = pass_operands(w);
    if (t->sorts) add_sort(w, operands);
    GpuEpilogue epilogue = generate_epilogue(cx, step->kernel, epilogue_frame(w->p, t));
    int64_t persistent = lowering->device->limits.multiprocessors * t->resident / t->cluster * t->cluster;
    unsigned start = kernel.grid[0],
             blocks = t->kind == TACTIC_WGMMA ? min64(t->items, persistent) : t->items;
    kernel.grid[0] += blocks;
    kernel.shared_bytes = max64(kernel.shared_bytes, t->shared_bytes);
    text_printf(&heading, "// %s\n%s", tactic_text(t).text, includes(w, functions[t->kind]));
    text_printf(&definitions, "\nnamespace product%d {\n%s\n%s}\n", index, epilogue.source,
                text_string(&w->form));
    text_printf(&body,
                "  %sreturn %s<product%d::Form>({%s, blockIdx.x - %u, %u}, product%d::Epilogue{%s});\n",
                step->sibling ? TEXT("if (blockIdx.x < %u) ", start + blocks) : "", functions[t->kind], index,
                operands, start, blocks, index, pass_epilogue(w, &epilogue));
  }
  launch(lowering, &signature, kernel, first->resident,
         format_string(cx, "%s" EPILOGUE_INCLUDES "%s", text_string(&heading), text_string(&definitions)),
         text_string(&body));
}
