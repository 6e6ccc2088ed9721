// CONTRACTION: which forms the GPU takes, and the choice between our kernels and the library.
#include "base/numbers.h"
#include "cuda/calls.h"
#include "cuda/calls/products/library.h"
#include "cuda/calls/products/tactics.h"
#include "graph/packed/formats.h"

#define LARGEST_GROUP 256
#define TINY_EXTENT 8 // products no larger than this in every axis unroll into fused kernels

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
  return min64(min64(p->m, p->n), p->k) <= 1 || max64(max64(p->m, p->n), p->k) <= TINY_EXTENT;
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
  if (p.has_library) return true;
  const Tactics *tactics = best_tactics(device, &p);
  if (!tactics->count) return false;
  bool is_as_stored = p.x.stored == p.weights.stored && p.x.form.format == PACKED_PLAIN &&
                      node->operands[0]->dtype == ATTRS(ContractionAttrs, node)->operand_type;
  if (p.grouping != GROUPING_NONE || is_as_stored || (is_packed(&p) && dtype_is_half(p.type))) return true;
  return tactics->items[0].seconds <= converted_seconds(device, &p);
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  Contraction c = contraction_of(call);
  int last = layout->shape.rank - 1;
  if (operand >= CONTRACTION_WEIGHTS + c.part_count) return true;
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

// A persistent kernel needs room for all of its blocks at once.
bool contraction_shares_launch(const Device *base, const Step *first, const Step *other) {
  const CudaDevice *device = (const CudaDevice *)base;
  Problem p;
  describe_problem(&p, device, other);
  const Tactic *wanted = best_tactics(device, &p)->items;
  if (base->options.tune || wanted->kind == TACTIC_LIBRARY || wanted->sorts) return false;
  int64_t items = wanted->items, count = 1;
  for (const Step *step = first; step; step = step->sibling, count++) {
    describe_problem(&p, device, step);
    const Tactic *t = best_tactics(device, &p)->items;
    if (t->kind != wanted->kind || t->sorts || t->threads != wanted->threads || t->cluster != wanted->cluster)
      return false;
    if (t->kind == TACTIC_WGMMA &&
        (t->resident != wanted->resident || t->consumer_registers != wanted->consumer_registers ||
         t->producer_registers != wanted->producer_registers))
      return false;
    items += t->items;
  }
  return count <= MAX_SIBLINGS &&
         items <=
             (wanted->kind == TACTIC_WGMMA ? device->limits.multiprocessors * wanted->resident : INT32_MAX);
}

// The variants of --tune share one workspace. Segments cannot be timed without their bounds.
static void lower(Lowering *lowering) {
  Step *step = lowering->step;
  Problem problems[MAX_SIBLINGS];
  const Tactic *chosen[MAX_SIBLINGS];
  int siblings = 0;
  for (const Step *each = step; each; each = each->sibling, siblings++) {
    describe_problem(&problems[siblings], lowering->device, each);
    chosen[siblings] = best_tactics(lowering->device, &problems[siblings])->items;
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
