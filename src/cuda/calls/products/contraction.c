// CONTRACTION: which forms the GPU takes, and the choice between our kernels and the library.
#include <string.h>

#include "base/numbers.h"
#include "cuda/calls.h"
#include "cuda/calls/products/library.h"
#include "cuda/calls/products/tactics.h"
#include "cuda/calls/products/windows.h"
#include "graph/packed/formats.h"

#define LARGEST_GROUP 256
#define TINY_EXTENT 8  // products no larger than this in K, or in M and N, unroll into fused kernels
#define SHORT_DEPTH 64 // and float32 ones up to twice that in M and N, if K is no longer than this
#define FEW_COLUMNS 3  // and those with as few columns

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
  if (p->type == DT_FLOAT32 && max64(p->m, p->n) <= 2 * TINY_EXTENT && p->k <= SHORT_DEPTH) return true;
  if (p->type == DT_FLOAT32 && p->n <= FEW_COLUMNS && p->x.is_k_major) return true;
  return min64(p->m, p->n) <= 1 || max64(p->m, p->n) <= TINY_EXTENT || p->k <= TINY_EXTENT;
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

// The masks are not known yet, so finding the ranges and doing without the library must cost little even if
// they hide nothing.
static bool is_worth_skipping_blocks(const CudaDevice *device, const Problem *p) {
  const double ranges_seconds = 5e-6, most_loss = 1.3;
  const Tactics *own = best_tactics(device, p);
  if (own->is_asked_for) return true;
  if (!dtype_is_half(p->type)) return false; // the library is 1.4 times as fast
  Problem dense;
  memcpy(&dense, p, sizeof dense);
  dense.grouping = GROUPING_NONE, dense.has_library = true;
  return own->items[0].seconds + ranges_seconds <= most_loss * best_tactics(device, &dense)->items[0].seconds;
}

static bool claims(const CudaDevice *device, const Node *node) {
  if (window_attrs(node).axes) {
    const Convolution c = convolution_of(node);
    return tma_loads_windows(device, &c);
  }
  Problem p;
  guess_problem(&p, device, node, 1, EPILOGUE_POINTWISE);
  if (is_packed(&p) ? !has_decoder(&p) : is_better_fused(&p)) return false;
  if (p.has_library) return !is_quicker_fused(device, &p);
  const Tactics *tactics = best_tactics(device, &p);
  if (!tactics->count) return false;
  if (p.grouping == GROUPING_BLOCKS) return is_worth_skipping_blocks(device, &p);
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
  if (is_block_bounds(call, operand)) return has_dense_blocks(layout);
  if (operand >= CONTRACTION_WEIGHTS + c.part_count) return true;
  if (c.attrs->windows.axes)
    return operand == CONTRACTION_X ? tma_reads_images(layout) : tma_reads_filters(layout);
  if (is_less_aligned_than_guessed(call->operands[operand], layout) && !fits_misaligned(device, call))
    return false;
  if (library_takes(device, call)) return library_accepts(layout);
  bool may_be_turned = operand == CONTRACTION_X ? c.attrs->grouping != GROUPING_EXPERTS
                                                : c.attrs->weights.format <= PACKED_FP8;
  return layout->strides[last] == 1 || (may_be_turned && layout->strides[last - 1] == 1);
}

bool contraction_takes_epilogue(const Device *device, const Node *node, int cores, EpilogueKind kind) {
  if (window_attrs(node).axes) return false;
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

// Whether `t` becomes a tactic for `p` that is made like `model`, the one for `whole`, and can share its
// launch.
static bool follow(const CudaDevice *device, const Problem *whole, const Tactic *model, const Problem *p,
                   Tactic *t) {
  *t = *model;
  if (model->kind == TACTIC_LIBRARY || model->sorts || model->realigns || p->cores != whole->cores ||
      (model->uses_registers && !can_use_registers(p)) || !complete_tactic(&device->limits, p, t))
    return false;
  return t->consumer_registers == model->consumer_registers &&
         t->producer_registers == model->producer_registers;
}

// The tactics of one launch for all the problems: that of one product with all their columns. False if that
// gains nothing. A persistent kernel needs room for all of its blocks at once.
static bool choose_together(const CudaDevice *device, const Problem *problems, int count, Tactic *chosen) {
  enum { WIDEST_SHARED_TILE = 64 };
  Problem whole;
  memcpy(&whole, problems, sizeof whole);
  for (int i = 1; i < count; i++) whole.n += problems[i].n;
  double apart = 0;
  for (int i = 0; i < count; i++) apart += best_tactics(device, &problems[i])->items[0].rank;
  const Tactics *models = best_tactics(device, &whole);
  for (const Tactic *model = models->items; model < models->items + models->count && model->rank <= apart;
       model++) {
    // Each sibling adds its own copy of the kernel, and these are the slowest to compile.
    if (model->uses_registers && model->tile_b > WIDEST_SHARED_TILE) return false;
    int64_t room = model->kind == TACTIC_WGMMA ? device->limits.multiprocessors * model->resident : INT32_MAX;
    int i = 0;
    while (i < count && follow(device, &whole, model, &problems[i], &chosen[i]) &&
           (room -= chosen[i].items) >= 0)
      i++;
    if (i == count) return true;
  }
  return false;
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
  if (window_attrs(first->call).axes || window_attrs(other->call).axes) return false;
  Problem problems[MAX_SIBLINGS];
  Tactic chosen[MAX_SIBLINGS];
  int count = describe_siblings(problems, device, first);
  if (count == MAX_SIBLINGS) return false;
  describe_problem(&problems[count], device, other);
  return choose_together(device, problems, count + 1, chosen);
}

// The variants of --tune share one workspace. Grouped products cannot be timed without their real indices.
static void lower(Lowering *lowering) {
  Step *step = lowering->step;
  Problem problems[MAX_SIBLINGS];
  int siblings = describe_siblings(problems, lowering->device, step);
  if (siblings > 1) {
    Tactic chosen[MAX_SIBLINGS];
    choose_together(lowering->device, problems, siblings, chosen);
    add_own_contractions(lowering, problems, chosen);
    return;
  }
  const Tactics *tactics = best_tactics(lowering->device, problems);
  if (!tactics->count)
    fail(lowering->cx, step->call->at, "no kernel takes a product of this size and layout on CUDA");
  int count = lowering->device->base.options.tune && problems->grouping == GROUPING_NONE ? tactics->count : 1;
  int64_t workspace_bytes = 0;
  for (lowering->variant = 0; lowering->variant < count; lowering->variant++) {
    const Tactic *chosen = &tactics->items[lowering->variant];
    step->workspace_bytes = 0;
    if (chosen->kind == TACTIC_LIBRARY)
      add_library_contraction(lowering);
    else
      add_own_contractions(lowering, problems, chosen);
    workspace_bytes = max64(workspace_bytes, step->workspace_bytes);
  }
  step->workspace_bytes = workspace_bytes;
}

const CallRule contraction_rule = {claims, accepts, lower};
