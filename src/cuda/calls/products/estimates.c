// How long a tactic takes: the slowest of the units that it uses, in cycles of a multiprocessor, and never
// less than its bytes need. The constants were fitted to timings on an H200: see docs/cuda-products.md.
#include <math.h>

#include "base/numbers.h"
#include "cuda/calls/products/tactics.h"
#include "graph/packed/formats.h"

#define LANES 128.0             // instructions, and bytes of shared memory, in a cycle
#define SUSTAINED_CLOCK 0.9     // of the highest, under a load on the tensor cores
#define MEMORY_SHARE 0.92       // of the peak
#define L2_BYTES_PER_CYCLE 58.0 // to one multiprocessor
#define MEMORY_BYTES_PER_CYCLE 36.0
#define LAUNCH_CYCLES 2300.0
#define LIBRARY_MATRIX_CYCLES 700.0 // the least that it takes for one of a batch
#define LIBRARY_TERM_CYCLES 30.0    // and for each term of a tile of FMAs
#define LATENCY_CYCLES 1700.0       // of a load from memory

typedef struct {
  const Problem *p;
  const Tactic *t;
  int multiprocessors;
  double hertz, bytes_per_cycle; // of the whole memory
  double shared_bytes;           // of a multiprocessor
  double tensor_rate;            // multiplications in a cycle of a multiprocessor
} Model;

static double matrices_read(const Problem *p) {
  if (p->experts) return (double)p->experts * -expm1(-(double)p->batch / (double)p->experts);
  return p->weights.matrix_bytes ? (double)p->batch : 1;
}

static double sums_of(const Problem *p) { return (double)p->batch * (double)p->m * (double)p->n; }

// The larger of two costs, and more where they are alike: `share` says how badly they overlap.
static double overlapped(double a, double b, double share) {
  return hypot(a, b) * share + fmax(a, b) * (1 - share);
}

static double memory_cycles(const Model *model) {
  const Problem *p = model->p;
  double x = (double)(p->x.matrix_bytes ? p->batch : 1) * (double)p->m * p->x.bits / p->x_reuse;
  // Unless rows are sorted, the cache finds an expert again only some of the time.
  double matrices =
      p->experts && !model->t->sorts ? (matrices_read(p) + (double)p->batch) / 2 : matrices_read(p);
  double weights = matrices * (double)p->n * p->cores * p->weights.bits;
  return ((x + weights) * (double)p->k / 8 + sums_of(p) * p->epilogue_bytes) / model->bytes_per_cycle;
}

// Rows fall on experts at random, and each expert's last tile is partly empty.
static double expected_items(const Problem *p, const Tactic *t) {
  if (!t->sorts) return (double)t->items;
  double tile = t->is_swapped ? t->tile_b : t->tile_a, mean = (double)(p->batch * p->m) / (double)p->experts;
  double spread = sqrt(2 * mean * (double)p->m), tiles = matrices_read(p) / (double)p->experts;
  for (int i = 1; i < 4; i++) tiles += erfc((i * tile + 0.5 - mean) / spread) / 2;
  if (mean > 3 * tile) tiles = mean / tile + 0.5;
  return tiles * (double)p->experts * (double)(t->is_swapped ? t->a_tiles : t->b_parts);
}

// Instructions for each number.
static double decoding_cost(const Problem *p, const ProductOperand *operand) {
  PackedForm form = operand->form;
  if (form.format == PACKED_PLAIN)
    return operand->stored != p->type ? 2 : operand->alignment < VECTOR_BYTES ? 19.0 : 0.5;
  bool has_pairs =
      dtype_is_half(p->type) &&
      (form.format == PACKED_AFFINE ? operand->scale_type == p->type && form.bits < 8 : form.bits == 4);
  return has_pairs ? 2.7 : 8.7;
}

static double library_cycles(const Model *model, const Device *device) {
  const Problem *p = model->p;
  double rate = dtype_is_half(p->type) ? model->tensor_rate * 0.89
                : device->options.tf32 ? model->tensor_rate / 3
                                       : LANES * 0.63;
  double padded =
      (double)p->batch * (double)round_up(p->m, 32) * (double)round_up(p->n, 32) * (double)p->k * p->cores;
  double finish = (dtype_is_half(p->type) ? 8 : 40) * sums_of(p) * p->cores / LANES;
  double products = fmax(padded / rate + finish, (double)p->batch * p->cores * LIBRARY_MATRIX_CYCLES) /
                    model->multiprocessors,
         memory = memory_cycles(model);
  double calls = (double)p->library_calls * p->cores;
  // It never splits the terms of a batch.
  if (p->type == DT_FLOAT32 && p->batch > 1 && p->weights.matrix_bytes)
    products = fmax(products, LIBRARY_TERM_CYCLES * (double)p->k * calls);
  double cycles =
      overlapped(products, memory, 0.64) + calls * (LAUNCH_CYCLES + 2.4 * fmin((double)p->k, 4096));
  if (dtype_is_half(p->type) && (p->x.alignment < VECTOR_BYTES || p->weights.alignment < VECTOR_BYTES ||
                                 p->n % 8 || (p->x.is_k_major ? p->k : p->m) % 8))
    cycles += 2.5 * memory + 2 * LAUNCH_CYCLES;
  if (p->library_finishes) return cycles;
  double sum_bytes = p->cores * dtype_size(p->sums_type);
  double stored = sums_of(p) * (sum_bytes + fmax(sum_bytes, p->epilogue_bytes)) / model->bytes_per_cycle;
  return cycles + 1.1 * LAUNCH_CYCLES +
         1.2 * fmax(stored, sums_of(p) * p->epilogue_operations / LANES / model->multiprocessors);
}

static double gemv_cycles(const Model *model) {
  const Problem *p = model->p;
  const Tactic *t = model->t;
  double rows = t->tile_a * p->cores, steps = (double)t->steps_per_part,
         own_rows = 16 * t->fragments * p->cores;
  double products =
      dtype_is_half(p->type) ? ceil(t->tile_b / 8.0) * (0.42 + 7.8 / own_rows) : t->tile_b * 2.2;
  double decoding = decoding_cost(p, &p->weights) * (p->weights.form.format == PACKED_PLAIN   ? 0.18
                                                     : is_ggml_format(p->weights.form.format) ? 0.23
                                                                                              : 0.35);
  double copying = t->boxed_parts ? 0 : p->weights.bits / 16;
  double work =
      t->depth * (rows * (decoding + products + copying) + 6.4 * t->tile_b) / LANES + 21.0 * t->warps;
  double bytes = t->depth * (rows * p->weights.bits + t->tile_b * p->x.bits) / 8;
  double items = expected_items(p, t), each = ceil(items / model->multiprocessors),
         together = fmin(each, t->resident);
  double finish = (double)t->tile_b * rows * (t->k_warps + p->epilogue_operations + 4.8 * (t->k_parts - 1)) *
                  7.2 / t->threads;
  double ends = LATENCY_CYCLES * (t->k_parts > 1 ? 3.0 : 0.52) + finish;
  double alone =
      ends + steps * overlapped(work * 4.9 / t->warps + 54.0, 0.26 * LATENCY_CYCLES / t->ahead, 0.18);
  double busy = overlapped(each * steps * (work + 0.19 * bytes / L2_BYTES_PER_CYCLE) + ends,
                           (each / together + ceil(each / together)) / 2 * alone, 1.2);
  // The next kernel can start on its weights early only in the room that this one leaves.
  double crowding = fmin(1, together * t->shared_bytes / model->shared_bytes);
  return overlapped(busy, memory_cycles(model), 1.9) + LAUNCH_CYCLES * (0.091 + 1.8 * crowding);
}

// Cycles for 64 x 64 weights on their way to the registers of wgmma.
static double block_decoding_cycles(const Problem *p) {
  const ProductOperand *w = &p->weights;
  if (w->form.format == PACKED_PLAIN) return 280.0;
  if (w->form.format == PACKED_AFFINE && w->form.bits == 4 && w->scale_type == p->type) return 120.0;
  return 210.0 * (is_ggml_format(w->form.format) && w->bits > 5 ? 1.4 : 1);
}

// Decoding and the tensor cores compete for the registers, so their times partly add up.
static double register_step_cycles(const Model *model) {
  const Problem *p = model->p;
  const Tactic *t = model->t;
  double blocks = tactic_a_lines(p, t) / 64.0, b = t->tile_b, stored = 4 * p->weights.bits,
         warps = t->warps * t->resident;
  double products = blocks * 64 * b * 64 / model->tensor_rate * 0.85;
  double decoding = (blocks * block_decoding_cycles(p) + 3.4 * t->warps) * (1 + 6.3 / (warps * warps));
  double copied = (t->boxed_parts ? 0 : 2.3 * blocks * stored) + (t->x_loader == LOADER_COPY ? 0.78 * b : 0);
  double fetched =
      (0.84 * blocks * stored + b / (t->cluster > 1 ? 2.1 : 1)) * LINE_BYTES / L2_BYTES_PER_CYCLE;
  return overlapped(overlapped(products, decoding, 1.5) + 0.14 * decoding, fetched + copied, 0.27);
}

// For one step of a tile, with the multiprocessor to itself.
static double step_cycles(const Model *model) {
  const Problem *p = model->p;
  const Tactic *t = model->t;
  if (t->uses_registers) return register_step_cycles(model);
  double a = tactic_a_lines(p, t), b = tactic_b_lines(p, t), x = t->is_swapped ? b : a, weights = a + b - x;
  double x_bytes = x * t->depth * p->x.bits / 8, weights_bytes = weights * t->depth * p->weights.bits / 8;
  double fetched =
      t->is_swapped ? weights_bytes + x_bytes / t->cluster : x_bytes + weights_bytes / t->cluster;
  double costs[] = {[LOADER_TMA] = 0, [LOADER_COPY] = 1, [LOADER_DECODE] = decoding_cost(p, &p->x) + 0.7};
  double loading = x * costs[t->x_loader];
  costs[LOADER_DECODE] = decoding_cost(p, &p->weights) + 0.7;
  loading = (loading + weights * costs[t->weights_loader]) * t->depth / LANES;
  if (t->kind == TACTIC_MMA) {
    // FMAs read side B a number at a time unless it runs along K, and do best in few warps with many sums.
    bool is_k_major = (t->is_swapped ? p->x : p->weights).is_k_major;
    double share = !is_k_major ? 0.31 : t->warps == 4 && t->fragments > 1 ? 0.53 : 0.43;
    if (t->is_swapped) share *= 0.94;
    double rate = dtype_is_half(p->type) ? model->tensor_rate * 0.6 : LANES * share;
    double reads = dtype_is_half(p->type) ? 1.3 * (a + b * t->warps) : 2 * a + 4 * b * t->warps;
    return fmax(fmax(a * b * t->depth / rate, reads) + loading, fetched / L2_BYTES_PER_CYCLE);
  }
  // FP8 sums leave the tensor cores after each step, and only another warpgroup can fill the gap.
  bool is_alone = t->warps_per_tile * t->resident == 4;
  double products = a * b * 64 / model->tensor_rate * (t->uses_fp8 && is_alone ? 1.7 : 1);
  double decoded =
      (t->x_loader == LOADER_DECODE ? x : 0) + (t->weights_loader == LOADER_DECODE ? weights : 0);
  double shared = (a / 64 * (64 + b) + (a + b) + 2.1 * decoded) * 0.82;
  double loaders = t->producers * t->resident;
  return overlapped(overlapped(fmax(products, shared), loading * (1 + 0.57 / loaders), 0.41),
                    fetched / L2_BYTES_PER_CYCLE, 0.12) +
         34.0;
}

static double tiled_cycles(const Model *model) {
  const Problem *p = model->p;
  const Tactic *t = model->t;
  double items = expected_items(p, t), each = ceil(items / model->multiprocessors),
         sums = t->tile_a * t->tile_b;
  double steps = p->grouping == GROUPING_SEGMENTS ? ceil((double)p->k / (double)p->batch / t->depth + 0.5)
                                                  : (double)t->steps_per_part;
  bool shares = t->resident > 1 && each > 1, overlaps = shares || t->ping_pongs;
  double step = step_cycles(model), stall = LATENCY_CYCLES / (t->stages - 1) / (shares ? t->resident : 1);
  if (t->x_loader == LOADER_DECODE || t->weights_loader == LOADER_DECODE)
    stall = fmax(stall, LATENCY_CYCLES * 1.6 / t->ahead / (shares ? t->resident : 1));
  if (t->uses_registers)
    stall = fmax(stall, LATENCY_CYCLES * 0.72 / (t->ahead * slab_steps(t, &p->weights)) /
                            (shares ? t->resident : 1));
  double products = steps * overlapped(step, stall, 0.68) + (t->resident > 1 ? 160.0 : 0);
  // A swapped tile reads and writes runs of half the length.
  double moving = (t->is_permuted ? 1.9 : 8.3) * p->cores +
                  (t->is_swapped && !t->uses_registers ? 11.0 : 8.0) * p->epilogue_bytes;
  double operations = p->epilogue_operations + (p->kind == EPILOGUE_POINTWISE ? moving : 0.27);
  double finish = sums * operations / LANES * (1 + 2.9 / t->warps_per_tile) +
                  (p->kind == EPILOGUE_POINTWISE ? 150.0 : 220.0);
  if (t->k_parts > 1)
    finish = finish * (0.5 + 1.0 / t->k_parts) + LATENCY_CYCLES + sums * p->cores * 9.8 / L2_BYTES_PER_CYCLE;
  double tile = t->ping_pongs ? fmax(products + 0.25 * finish, (products + finish) * 0.56)
                : shares      ? fmax(products + 0.38 * finish, (products + finish) * 0.64)
                              : products + finish;
  double tail = (overlaps ? finish : 0) +
                (t->k_parts > 1 ? t->k_parts * (230.0 + sums * p->cores * 2.4 / L2_BYTES_PER_CYCLE) : 0);
  double busy = each * (double)t->b_tiles_per_part * tile + tail;
  double memory =
      memory_cycles(model) * fmax(1, model->bytes_per_cycle / MEMORY_BYTES_PER_CYCLE / (items / each));
  return LAUNCH_CYCLES * (t->cluster > 1 ? 1.3 : 1) + LATENCY_CYCLES +
         overlapped(busy, memory, t->uses_registers ? 0.63 : 0.41) +
         (t->uses_registers && t->k_parts > 1 ? 0.87 * LATENCY_CYCLES : 0);
}

static double copying_cycles(const Model *model, int64_t bytes) {
  return LAUNCH_CYCLES * 1.5 + 2.5 * (double)bytes / model->bytes_per_cycle;
}

double estimate_seconds(const Device *device, const Problem *p, const Tactic *t) {
  const Target *target = &device->target;
  double highest_clock = target->operations_per_byte * target->peak_bytes_per_second / LANES / target->cores;
  Model model = {p,
                 t,
                 target->cores,
                 highest_clock * SUSTAINED_CLOCK,
                 .shared_bytes = ((const CudaDevice *)device)->limits.shared_bytes_per_block,
                 .tensor_rate = target->peak_operations_per_second / 2 / target->cores / highest_clock};
  model.bytes_per_cycle = target->peak_bytes_per_second * MEMORY_SHARE / model.hertz;
  double cycles = t->kind == TACTIC_LIBRARY ? library_cycles(&model, device)
                  : t->kind == TACTIC_GEMV  ? gemv_cycles(&model)
                                            : tiled_cycles(&model);
  if (t->sorts)
    cycles += LAUNCH_CYCLES * 1.5 + ceil((double)p->experts / target->cores) * (double)p->batch / 8;
  if (t->realigns & REALIGNS_X) cycles += copying_cycles(&model, p->realigned_x.bytes);
  if (t->realigns & REALIGNS_WEIGHTS) cycles += p->cores * copying_cycles(&model, p->realigned_weights.bytes);
  return cycles / model.hertz;
}
