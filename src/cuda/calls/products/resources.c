// What a tactic needs of a multiprocessor, and whether a problem allows it.
#include "base/numbers.h"
#include "cuda/calls/products/tactics.h"
#include "cuda/calls/tiles.h"
#include "graph/packed/formats.h"

enum {
  REGISTERS = 1 << 16,
  MOST_REGISTERS = 240,  // of a thread
  SPARE_REGISTERS = 44,  // beside the accumulators
  MOST_PRELOADED = 24,   // registers for a chunk's loads
  MOST_EARLY = 64,       // and for those that start before the products
  FINISH_BYTES = 2560,   // for each warp
  BLOCK_OVERHEAD = 1024, // of shared memory, for the system; as much again aligns the swizzled tiles
  BARRIER_BYTES = 16,
  MOST_STAGES = 12,
  MOST_PARTIAL_BYTES = 32 << 20,
  SECTOR_BYTES = 32,
  HOPPER = 90,
  WARPGROUP = 128,
};

int unit_length(const ProductOperand *operand) {
  return operand->form.format == PACKED_PLAIN ? 8 : operand->form.format == PACKED_FP8 ? 16 : UNIT_LENGTH;
}

static bool is_aligned(const ProductOperand *operand) { return operand->alignment == VECTOR_BYTES; }

static bool suits_fp8_cores(const ProductOperand *operand) {
  return operand->form.format == PACKED_FP8 && operand->is_k_major && is_aligned(operand);
}

static LoaderKind choose_loader(const Problem *p, const Tactic *t, const ProductOperand *operand) {
  bool is_as_stored = t->uses_fp8 || (operand->form.format == PACKED_PLAIN && operand->stored == p->type);
  bool is_rounded = operand == &p->weights && p->rounding != DT_FLOAT32 && p->rounding != operand->stored;
  bool is_segmented = p->grouping == GROUPING_SEGMENTS;
  if (!is_as_stored || is_rounded || !is_aligned(operand) || (is_segmented && operand->is_k_major))
    return LOADER_DECODE;
  bool is_gathered = operand == &p->x && t->sorts;
  if (t->kind == TACTIC_WGMMA && !is_gathered && !is_segmented && operand->matrix_bytes >= 0 &&
      operand->line_bytes > 0 && operand->line_bytes % VECTOR_BYTES == 0)
    return LOADER_TMA;
  bool is_padded = t->realigns & (operand == &p->x ? REALIGNS_X : REALIGNS_WEIGHTS);
  return operand->is_k_major && !is_padded && p->k * dtype_size(operand->stored) % VECTOR_BYTES
             ? LOADER_DECODE
             : LOADER_COPY;
}

bool can_use_registers(const Problem *p) {
  const Tactic plain = {.kind = TACTIC_WGMMA};
  return p->weights.is_k_major && !has_ranges(p) && choose_loader(p, &plain, &p->weights) == LOADER_DECODE;
}

static int shared_budget(const GpuLimits *gpu, int resident) {
  return (gpu->shared_bytes_per_block + BLOCK_OVERHEAD) / resident - BLOCK_OVERHEAD;
}

static int register_budget(const Tactic *t) {
  return (int)min64(REGISTERS / (t->resident * t->threads) / 8 * 8, MOST_REGISTERS);
}

static int granule(const ProductOperand *operand) {
  return (int)max64(max64(packed_info[operand->form.format].block_length, operand->form.group_size), 1);
}

int slab_steps(const Tactic *t, const ProductOperand *operand) {
  int steps = t->uses_registers ? 2 : 1; // two sets of registers take turns
  while (operand->is_k_major &&
         (steps * t->depth < granule(operand) || steps * t->depth * operand->bits < 6 * LINE_BYTES))
    steps *= 2;
  return steps;
}

int slab_span(const Problem *p, const Tactic *t, int part) {
  if (t->kind == TACTIC_GEMV) return t->depth;
  int span = t->depth * slab_steps(t, &p->weights);
  while (part && p->weights.form.bits && span < p->k && part_bytes(&p->weights, part, span) < SECTOR_BYTES)
    span *= 2;
  return span;
}

int64_t part_bytes(const ProductOperand *operand, int part, int64_t length) {
  PackedForm form = operand->form;
  if (part) return length / form.group_size * dtype_size(operand->scale_type);
  return form.bits ? length * form.bits / 8 : (int64_t)((double)length * operand->bits / 8);
}

int slab_pitch(const ProductOperand *operand, int part, int span, int residue) {
  int64_t bytes = part_bytes(operand, part, max64(span, granule(operand)));
  int64_t slack = VECTOR_BYTES - gcd64(part ? operand->scale_alignment : operand->alignment, bytes);
  if (part && round_up(bytes + slack, VECTOR_BYTES) == SECTOR_BYTES) return SECTOR_BYTES;
  if (part) residue = VECTOR_BYTES;
  return (int)round_up(round_up(bytes + slack, VECTOR_BYTES), residue) | residue;
}

static int slab_bytes(const ProductOperand *operand, int lines, int span, int residue, int alignment) {
  int bytes = 0;
  for (int part = 0; part < packed_info[operand->form.format].part_count; part++)
    bytes += (int)round_up(lines * slab_pitch(operand, part, span, residue), alignment);
  return bytes;
}

// The strips of a side that is decoded: a unit for each lane of a warp.
static int strips(const Problem *p, const Tactic *t, const ProductOperand *operand) {
  bool is_weights = operand == &p->weights;
  if ((is_weights ? t->weights_loader : t->x_loader) != LOADER_DECODE) return 0;
  int tile = is_weights == t->is_swapped ? t->tile_a : t->tile_b;
  return (int)ceil_div(tile * t->depth / unit_length(operand), WARP) * (is_weights ? p->cores : 1);
}

static int ring_bytes(const Problem *p, const Tactic *t) {
  int bytes = 0;
  for (int i = 0; i < 2; i++) {
    const ProductOperand *operand = i ? &p->weights : &p->x;
    int steps = slab_steps(t, operand),
        lines = strips(p, t, operand) * WARP * unit_length(operand) / t->depth;
    bytes +=
        ((int)ceil_div(t->ahead, steps) + 1) * slab_bytes(operand, lines, steps * t->depth, 32, VECTOR_BYTES);
  }
  return bytes;
}

static int unit_registers(const ProductOperand *operand) {
  bool is_plain = operand->form.format <= PACKED_FP8, is_super_block = operand->form.format >= PACKED_Q2_K;
  if (is_plain) return unit_length(operand) * dtype_size(operand->stored) / 4;
  return is_super_block ? (operand->bits > 5 || operand->form.format == PACKED_Q3_K ? 23 : 13)
                        : (int)operand->bits + 2;
}

// That each of `warps` needs for the units of one step.
static int fetched_registers(const Problem *p, const Tactic *t, int warps) {
  return (int)max64(ceil_div(strips(p, t, &p->x), warps) * unit_registers(&p->x),
                    ceil_div(strips(p, t, &p->weights), warps) * unit_registers(&p->weights));
}

static int accumulators(const Problem *p, const Tactic *t) { return p->cores * t->fragments * t->tile_b / 2; }

static int epilogue_registers(const Problem *p) { return SPARE_REGISTERS + 16 * (p->cores - 1); }

static int unused_registers(const Problem *p, const Tactic *t) {
  int budget = t->consumer_registers ? t->consumer_registers : register_budget(t);
  return budget - accumulators(p, t) - epilogue_registers(p);
}

int spare_registers(const Problem *p, const Tactic *t) {
  return (int)clamp64(unused_registers(p, t), 0, MOST_PRELOADED);
}

// Other kernels multiply from registers, and with split-K a block may not be the one that finishes its tile.
int idle_registers(const Problem *p, const Tactic *t) {
  if (t->kind != TACTIC_WGMMA || t->uses_registers || t->uses_fp8 || t->k_parts > 1) return 0;
  return (int)clamp64(unused_registers(p, t), 0, MOST_EARLY);
}

// How many parts of slabs of weights the TMA can fill: none, the codes, or all.
static int boxed_parts(const GpuLimits *gpu, const Problem *p, const Tactic *t) {
  enum { WIDEST_BOX = 2048 };
  const ProductOperand *w = &p->weights;
  if (gpu->arch != HOPPER || !is_aligned(w) || !w->has_even_parts || p->n == 1 ||
      part_bytes(w, 0, p->k) % VECTOR_BYTES ||
      slab_pitch(w, 0, slab_span(p, t, 0), slab_residue(t)) > WIDEST_BOX)
    return 0;
  int parts = packed_info[w->form.format].part_count;
  return parts > 1 && w->scale_alignment == VECTOR_BYTES && part_bytes(w, 1, p->k) % VECTOR_BYTES == 0 ? parts
                                                                                                       : 1;
}

// Of `codes` slabs of codes, and `scales` of each other part.
static int weight_slabs_bytes(const Problem *p, const Tactic *t, int codes, int scales) {
  int bytes = 0;
  for (int part = 0; part < packed_info[p->weights.form.format].part_count; part++)
    bytes += (part ? scales : codes) *
             (int)round_up(t->tile_a * slab_pitch(&p->weights, part, slab_span(p, t, part), slab_residue(t)),
                           LINE_BYTES);
  return p->cores * bytes;
}

static bool suits_scaled_sums(const Problem *p) {
  PackedForm form = p->weights.form;
  return form.format == PACKED_AFFINE && form.bits == 4 && form.group_size >= UNIT_LENGTH &&
         dtype_is_half(p->type) && p->weights.scale_type == p->type && p->x.stored == p->type &&
         p->rounding == DT_FLOAT32;
}

static bool fit_gemv(const GpuLimits *gpu, const Problem *p, Tactic *t) {
  enum { WORKING_REGISTERS = 36 };
  int size = dtype_size(p->type), rows = 2 * t->fragments * p->cores,
      sums = size == 2 ? (int)ceil_div(t->tile_b, 8) * 2 : t->tile_b;
  if (!p->x.is_k_major || !p->weights.is_k_major || t->depth % granule(&p->weights) ||
      (t->depth >= 2 * p->k && t->depth > 256))
    return false;
  t->threads = t->warps * WARP;
  t->stages = (int)min64(t->ahead + 1, t->steps_per_part);
  t->x_loader = LOADER_DECODE;
  t->scales_sums = t->tile_b <= 2 && suits_scaled_sums(p);
  int stage_bytes = weight_slabs_bytes(p, t, 1, 1) +
                    slab_bytes(&p->x, t->tile_b, t->depth, VECTOR_BYTES, LINE_BYTES) + BARRIER_BYTES;
  t->shared_bytes =
      2 * LINE_BYTES + (int)max64(t->stages * stage_bytes,
                                  (int64_t)sizeof(float) * t->k_warps * p->cores * t->tile_a * t->tile_b);
  return t->ahead <= t->steps_per_part && t->shared_bytes <= shared_budget(gpu, t->resident) &&
         rows * (unit_registers(&p->weights) + sums + 2 * size) + WORKING_REGISTERS <= register_budget(t);
}

static bool fit_mma(const GpuLimits *gpu, const Problem *p, Tactic *t) {
  int stage_bytes = (tactic_a_lines(p, t) + tactic_b_lines(p, t)) * LINE_BYTES;
  t->threads = t->warps * WARP;
  t->stages = t->ahead + 1;
  t->shared_bytes = (int)max64(t->stages * stage_bytes + ring_bytes(p, t), t->warps * FINISH_BYTES);
  return t->shared_bytes <= shared_budget(gpu, t->resident) && t->ahead <= t->steps_per_part &&
         accumulators(p, t) + epilogue_registers(p) + fetched_registers(p, t, t->warps) + 16 <=
             register_budget(t);
}

// Producers give up the registers that consumers need.
static bool share_registers(const Problem *p, Tactic *t, int producer, int consumer) {
  int each = register_budget(t), consumers = t->warps / 4;
  t->producer_registers = t->consumer_registers = 0;
  // ptxas checks each wgmma against the registers that the kernel starts with.
  if (tactic_b_lines(p, t) / tactic_b_halves(t) / 2 + 26 > each) return false;
  if (producer >= each) return producer == each && consumer <= each;
  if (consumer + 32 <= each) return true;
  t->producer_registers = producer;
  t->consumer_registers =
      (int)min64((each + (each - producer) * t->producers / consumers) / 8 * 8, MOST_REGISTERS);
  return consumer <= t->consumer_registers;
}

static bool fit_stage_loaders(const Problem *p, Tactic *t) {
  bool only_asks = t->x_loader == LOADER_TMA && t->weights_loader == LOADER_TMA;
  int fetched = fetched_registers(p, t, t->producers * 4);
  if ((only_asks && t->producers > 1) || (!fetched != (t->ahead == 1))) return false;
  t->stage_threads = t->producers * WARPGROUP;
  return share_registers(p, t, only_asks ? 40 : (int)round_up(56 + fetched + (t->sorts ? 8 : 0), 8),
                         accumulators(p, t) + (int)max64(t->uses_fp8 ? tactic_b_lines(p, t) / 2 + 32 : 0,
                                                         epilogue_registers(p)));
}

// The producers of x and of the weights are different warps, as their rings turn at different rates. What the
// TMA loads needs only one.
static bool fit_weight_ring(const Problem *p, Tactic *t) {
  enum { DECODED_REGISTERS = 32, WORKING_REGISTERS = 34 };
  if (t->x_loader == LOADER_DECODE || t->tile_a > 256 || (tactic_b_halves(t) > 1 && !p->x.is_k_major) ||
      t->ahead > ceil_div(p->k, slab_span(p, t, 0)))
    return false;
  // With two fragments of plain weights, ptxas awaits each wgmma before it starts the next.
  if (p->weights.form.format == PACKED_PLAIN && t->fragments > 1) return false;
  bool copies_x = t->x_loader == LOADER_COPY,
       copies_weights = t->boxed_parts < packed_info[p->weights.form.format].part_count;
  t->stage_threads = !copies_x ? WARP : copies_weights ? 2 * WARP : 3 * WARP;
  int offsets = copies_x ? t->tile_b * LINE_BYTES / VECTOR_BYTES / t->stage_threads : 0;
  return share_registers(p, t, (int)round_up(max64(copies_weights ? 56 : 40, 40 + offsets), 8),
                         accumulators(p, t) +
                             (int)max64(DECODED_REGISTERS + WORKING_REGISTERS + unit_registers(&p->weights),
                                        epilogue_registers(p)));
}

static bool fit_wgmma(const GpuLimits *gpu, const Problem *p, Tactic *t) {
  int stage_bytes =
      ((t->uses_registers ? 0 : tactic_a_lines(p, t)) + tactic_b_lines(p, t)) * LINE_BYTES + BARRIER_BYTES;
  const ProductOperand *w = &p->weights;
  t->is_permuted = !t->is_swapped && p->kind == EPILOGUE_POINTWISE && t->weights_loader == LOADER_TMA &&
                   w->is_k_major && p->n % 32 == 0 && !p->is_ragged && t->tile_b % (32 * t->cluster) == 0 &&
                   p->channels % t->depth == 0 &&
                   (!w->matrix_bytes || w->matrix_bytes == p->n * w->line_bytes);
  int fixed_bytes =
      t->warps * (t->is_permuted || p->kind != EPILOGUE_POINTWISE ? VECTOR_BYTES : FINISH_BYTES) +
      ring_bytes(p, t) + BLOCK_OVERHEAD + 3 * BARRIER_BYTES;
  if (t->uses_registers) fixed_bytes += weight_slabs_bytes(p, t, t->ahead + 1, 2) + 3 * LINE_BYTES;
  t->threads = (t->warps + 4 * t->producers) * WARP;
  t->stages = (int)min64((shared_budget(gpu, t->resident) - fixed_bytes) / stage_bytes, MOST_STAGES);
  if (t->uses_registers && t->stages > 8)
    t->stages = 8; // decoding has no instructions to spare for a division
  t->shared_bytes = t->stages * stage_bytes + fixed_bytes;
  LoaderKind b_loader = t->is_swapped ? t->x_loader : t->weights_loader;
  if (t->cluster > 1 && (b_loader != LOADER_TMA || p->grouping != GROUPING_NONE || t->tile_b % 16))
    return false;
  return t->stages >= 3 && !(t->ping_pongs && p->kind != EPILOGUE_POINTWISE) &&
         (t->uses_registers ? fit_weight_ring(p, t) : fit_stage_loaders(p, t));
}

// A reduction is cut in as many parts as fill the device.
static bool cut_work(const GpuLimits *gpu, const Problem *p, Tactic *t) {
  int64_t b_tiles = ceil_div(t->is_swapped ? p->m : p->n, t->tile_b), steps = ceil_div(p->k, t->depth);
  t->a_tiles = round_up(ceil_div(t->is_swapped ? p->n : p->m, t->tile_a), t->cluster);
  t->b_parts = p->kind == EPILOGUE_POINTWISE ? b_tiles : p->reduction_parts;
  if (p->kind != EPILOGUE_POINTWISE && !t->b_parts)
    t->b_parts = clamp64(gpu->multiprocessors * t->resident * 4 / (p->batch * t->a_tiles), 1, b_tiles);
  t->b_tiles_per_part = p->kind == EPILOGUE_POINTWISE ? 1 : ceil_div(b_tiles, max64(t->b_parts, 1));
  t->steps_per_part = ceil_div(steps, t->k_parts);
  if (t->k_parts > 1 && t->kind != TACTIC_GEMV && t->weights_loader >= LOADER_DECODE)
    t->steps_per_part = round_up(t->steps_per_part, slab_steps(t, &p->weights));
  double items = (double)p->batch * (double)t->a_tiles * (double)t->b_parts * t->k_parts;
  if (t->sorts) {
    int64_t row_tiles =
        p->batch * p->m / (t->is_swapped ? t->tile_b : t->tile_a) + min64(p->batch, p->experts);
    items = (double)row_tiles * (double)(t->is_swapped ? t->a_tiles : b_tiles);
  }
  if (items > MOST_INDEX) return false;
  t->items = (int64_t)items;
  if (t->k_parts == 1) return true;
  return !t->sorts && !has_ranges(p) && p->kind == EPILOGUE_POINTWISE &&
         t->steps_per_part * (t->k_parts - 1) < steps &&
         t->items * t->tile_a * t->tile_b * p->cores * (int64_t)sizeof(float) <= MOST_PARTIAL_BYTES;
}

bool complete_tactic(const GpuLimits *gpu, const Problem *p, Tactic *t) {
  t->uses_fp8 = t->kind == TACTIC_WGMMA && !t->uses_registers && gpu->arch == HOPPER &&
                suits_fp8_cores(&p->x) && suits_fp8_cores(&p->weights) && p->k % VECTOR_BYTES == 0;
  t->depth = t->kind == TACTIC_GEMV ? t->turns * t->k_warps * 4 * unit_length(&p->weights)
                                    : LINE_BYTES / (t->uses_fp8 ? 1 : dtype_size(p->type));
  t->warps_per_tile = t->kind == TACTIC_GEMV ? t->warps / t->k_warps
                      : t->ping_pongs        ? t->warps / 2
                                             : t->warps;
  t->tile_a = 16 * t->fragments * t->warps_per_tile;
  t->x_loader = choose_loader(p, t, &p->x);
  t->weights_loader =
      t->kind == TACTIC_GEMV || t->uses_registers ? LOADER_REGISTERS : choose_loader(p, t, &p->weights);
  if (t->weights_loader == LOADER_REGISTERS) t->boxed_parts = boxed_parts(gpu, p, t);
  if (t->kind == TACTIC_GEMV)
    return p->kind == EPILOGUE_POINTWISE && !has_ranges(p) && cut_work(gpu, p, t) && fit_gemv(gpu, p, t);
  const ProductOperand *a = t->is_swapped ? &p->weights : &p->x, *b = t->is_swapped ? &p->x : &p->weights;
  if ((!a->is_k_major && t->tile_a % t->depth) || (!b->is_k_major && t->tile_b % t->depth)) return false;
  if (p->kind != EPILOGUE_POINTWISE &&
      (t->is_swapped != (p->kind == EPILOGUE_REDUCES_M) || t->tile_b % 32 || t->sorts))
    return false;
  return cut_work(gpu, p, t) && (t->kind == TACTIC_MMA ? fit_mma(gpu, p, t) : fit_wgmma(gpu, p, t));
}
