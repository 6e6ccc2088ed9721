// CONTRACTION: which forms the GPU takes, and the choice between our kernels and the library.
#include <math.h>

#include "base/numbers.h"
#include "cuda/calls.h"
#include "cuda/calls/products/library.h"
#include "cuda/calls/products/tactics.h"
#include "graph/packed/formats.h"

#define SHARING_SLACK 1.15 // about what a small product pays for a launch of its own
#define LARGEST_GROUP 256
#define TINY_EXTENT 8 // products no larger than this in two axes unroll into fused kernels

static bool is_packed(const Problem *p) { return p->weights.form.format > PACKED_FP8; }

static bool has_decoder(const Problem *p) {
  int group = p->weights.form.group_size;
  bool has_scales = p->weights.form.format != PACKED_AFFINE || dtype_widens_to_float32(p->weights.scale_type);
  return (p->weights.is_k_major ? p->k : p->n) % UNIT_LENGTH == 0 && has_scales &&
         (!group || (2 * group >= UNIT_LENGTH && LARGEST_GROUP % group == 0));
}

// A fused multiply and sum reads a vector's operands as fast, and takes in their producers too.
static bool is_better_fused(const Problem *p) {
  if (p->grouping != GROUPING_NONE) return p->n < TINY_EXTENT || p->k < 2 * TINY_EXTENT;
  int tiny_extents = (p->m <= TINY_EXTENT) + (p->n <= TINY_EXTENT) + (p->k <= TINY_EXTENT);
  return min64(min64(p->m, p->n), p->k) <= 1 || tiny_extents >= 2;
}

// As in a small recurrent layer, whose steps are all latency. The GEMV keeps up from the first size on.
static bool is_quicker_fused(const CudaDevice *device, const Problem *p) {
  enum { FEW_TERMS = 1 << 14, FEW_FLOAT32_TERMS = 1 << 23 };
  double terms = (double)p->batch * (double)p->m * (double)p->n * (double)p->k;
  if (!p->has_library || p->type != DT_FLOAT32 || terms > FEW_FLOAT32_TERMS) return false;
  const Tactics *tactics = best_tactics(device, p);
  return !tactics->is_asked_for && (terms <= FEW_TERMS || tactics->items[0].kind != TACTIC_GEMV);
}

// The time with both operands first converted and stored, for whatever is then fastest.
static double converted_seconds(const CudaDevice *device, const Problem *p) {
  Problem plain = *p;
  double bytes = 0;
  for (int i = 0; i < 2; i++) {
    ProductOperand *operand = i ? &plain.weights : &plain.x;
    if (operand->stored == p->type) continue;
    bytes += (double)(operand->matrix_bytes ? p->batch : 1) * (double)(i ? p->n : p->m) * (double)p->k *
             (operand->bits / 8 + dtype_size(p->type));
    operand->form = (PackedForm){0}, operand->stored = p->type, operand->bits = 8 * dtype_size(p->type);
  }
  plain.rounding = DT_FLOAT32;
  plain.has_library = true;
  return bytes / device->base.target.peak_bytes_per_second * 1.3 +
         best_tactics(device, &plain)->items[0].seconds + 2e-6;
}

static bool claims(const CudaDevice *device, const Node *node) {
  Problem p;
  guess_problem(&p, device, node, 1, EPILOGUE_POINTWISE);
  if (is_packed(&p) ? !has_decoder(&p) : is_better_fused(&p)) return false;
  if (p.has_library) return !is_quicker_fused(device, &p);
  const Tactics *tactics = best_tactics(device, &p);
  if (!tactics->count) return false;
  bool is_as_stored = p.x.stored == p.weights.stored && p.x.form.format == PACKED_PLAIN &&
                      node->operands[0]->dtype == ATTRS(ContractionAttrs, node)->operand_type;
  if (p.grouping != GROUPING_NONE || is_as_stored || (is_packed(&p) && dtype_is_half(p.type))) return true;
  return tactics->is_asked_for || tactics->items[0].seconds <= converted_seconds(device, &p);
}

// Whether each epilogue that fusion could be promised still has a tactic when no operand is aligned. That
// takes more shared memory, which small GPUs may lack.
static bool fits_misaligned(const CudaDevice *device, const Node *call) {
  for (int cores = 1; cores <= MAX_CORES; cores++)
    for (EpilogueKind kind = EPILOGUE_POINTWISE; kind <= EPILOGUE_REDUCES_M; kind++) {
      Problem p;
      guess_problem(&p, device, call, cores, kind);
      if (!best_tactics(device, &p)->count) continue;
      p.x.alignment = dtype_size(p.x.stored);
      p.weights.alignment = dtype_size(p.weights.stored);
      p.weights.scale_alignment = dtype_size(p.weights.scale_type);
      if (!best_tactics(device, &p)->count) return false;
    }
  return true;
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  Contraction c = contraction_of(call);
  int last = layout->shape.rank - 1;
  if (operand >= CONTRACTION_WEIGHTS + c.part_count) return true;
  if (is_less_aligned_than_guessed(call->operands[operand], layout) && !fits_misaligned(device, call))
    return false;
  if (library_takes(device, call)) return library_accepts(layout);
  bool may_be_turned = operand == CONTRACTION_X ? c.attrs->grouping != GROUPING_EXPERTS
                                                : c.attrs->weights.format <= PACKED_FP8;
  return layout->strides[last] == 1 || (may_be_turned && layout->strides[last - 1] == 1);
}

bool contraction_takes_epilogue(const Device *device, const Node *node, int cores, EpilogueKind kind) {
  Problem p;
  guess_problem(&p, (const CudaDevice *)device, node, cores, kind);
  const Tactics *tactics = best_tactics((const CudaDevice *)device, &p);
  if (!tactics->count || tactics->items[0].kind == TACTIC_LIBRARY) return false;
  if (tactics->is_asked_for) return true;
  // A reduction must not cost the product its best kernel, such as a GEMV.
  double stored = 2 * (double)node_bytes(node) * cores / device->target.peak_bytes_per_second + 3e-6;
  guess_problem(&p, (const CudaDevice *)device, node, 1, EPILOGUE_POINTWISE);
  return tactics->items[0].seconds <=
         cores * best_tactics((const CudaDevice *)device, &p)->items[0].seconds + stored;
}

int64_t contraction_parts(const CudaDevice *device, const Step *step) {
  Problem p;
  describe_problem(&p, device, step);
  p.reduction_parts = 0;
  const Tactic *best = best_tactics(device, &p)->items;
  return best->kind == TACTIC_LIBRARY ? generate_parts(&device->limits, step->kernel) : best->b_parts;
}

static bool can_share(const Tactic *a, const Tactic *b) {
  if (a->kind == TACTIC_LIBRARY || a->kind != b->kind || a->sorts || b->sorts || a->threads != b->threads ||
      a->cluster != b->cluster)
    return false;
  return a->kind != TACTIC_WGMMA ||
         (a->resident == b->resident && a->consumer_registers == b->consumer_registers &&
          a->producer_registers == b->producer_registers);
}

// Each one's fastest tactic that can share a launch with `model`. Gives the sum of their times. A persistent
// kernel needs room for all of its blocks at once.
static double follow(const CudaDevice *device, const Tactics *const *lists, int count, const Tactic *model,
                     const Tactic **chosen) {
  double seconds = 0;
  int64_t items = 0;
  for (int i = 0; i < count; i++) {
    int at = 0;
    while (at < lists[i]->count && !can_share(model, &lists[i]->items[at])) at++;
    if (at == lists[i]->count) return INFINITY;
    chosen[i] = &lists[i]->items[at];
    seconds += chosen[i]->rank, items += chosen[i]->items;
  }
  return items > (model->kind == TACTIC_WGMMA ? device->limits.multiprocessors * model->resident : INT32_MAX)
             ? INFINITY
             : seconds;
}

// The tactics of one launch for all the problems. False if there are none nearly as good as their own.
static bool choose_together(const CudaDevice *device, const Problem *problems, int count,
                            const Tactic **chosen) {
  const Tactics *lists[MAX_SIBLINGS];
  const Tactic *tried[MAX_SIBLINGS];
  double best = 0;
  for (int i = 0; i < count; i++) {
    lists[i] = best_tactics(device, &problems[i]);
    tried[i] = chosen[i] = lists[i]->items;
    best += chosen[i]->rank * SHARING_SLACK;
  }
  bool is_found = false;
  for (int model = 0; model < lists[0]->count; model++) {
    double seconds = follow(device, lists, count, &lists[0]->items[model], tried);
    if (seconds >= best) continue;
    best = seconds, is_found = true;
    for (int i = 0; i < count; i++) chosen[i] = tried[i];
  }
  return is_found;
}

static int describe_siblings(Problem *problems, const CudaDevice *device, const Step *first) {
  int count = 1;
  describe_problem(problems, device, first);
  for (const Step *step = first->sibling; step; step = step->sibling)
    describe_problem(&problems[count++], device, step);
  return count;
}

bool contraction_shares_launch(const Device *base, const Step *first, const Step *other) {
  const CudaDevice *device = (const CudaDevice *)base;
  Problem problems[MAX_SIBLINGS];
  const Tactic *chosen[MAX_SIBLINGS];
  int count = describe_siblings(problems, device, first);
  if (base->options.tune || count == MAX_SIBLINGS) return false;
  describe_problem(&problems[count], device, other);
  return choose_together(device, problems, count + 1, chosen);
}

// The variants of --tune share one workspace. Segments cannot be timed without their bounds.
static void lower(Lowering *lowering) {
  Step *step = lowering->step;
  Problem problems[MAX_SIBLINGS];
  const Tactic *chosen[MAX_SIBLINGS];
  int siblings = describe_siblings(problems, lowering->device, step);
  if (siblings > 1) {
    choose_together(lowering->device, problems, siblings, chosen);
    add_own_contractions(lowering, problems, chosen);
    return;
  }
  const Tactics *tactics = best_tactics(lowering->device, problems);
  if (!tactics->count)
    fail(lowering->cx, step->call->at, "no kernel takes a product of this size and layout on CUDA");
  int count =
      lowering->device->base.options.tune && problems->grouping != GROUPING_SEGMENTS ? tactics->count : 1;
  int64_t workspace_bytes = 0;
  for (lowering->variant = 0; lowering->variant < count; lowering->variant++) {
    chosen[0] = &tactics->items[lowering->variant];
    step->workspace_bytes = 0;
    if (chosen[0]->kind == TACTIC_LIBRARY)
      add_library_contraction(lowering);
    else
      add_own_contractions(lowering, problems, chosen);
    workspace_bytes = max64(workspace_bytes, step->workspace_bytes);
  }
  step->workspace_bytes = workspace_bytes;
}

const CallRule contraction_rule = {claims, accepts, lower};
