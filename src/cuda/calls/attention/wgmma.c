// Attention and its gradient on sm_90: the choice of tiles, stages and order for wgmma_sweep.cuh.
#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"

enum {
  ARCH = 90,
  WARPGROUP = 128,
  CONSUMER_ROWS = 64,
  PANEL = 64, // columns
  LINE_BYTES = 128,
  WIDEST_HEAD = 256,
  CONTROL_BYTES = 1024 + 640, // for alignment, barriers and what the producer tells the consumers
  CLASSIFYING_THREADS = 256,
};

typedef struct {
  bool holds_keys, sums_scored, sums_values;
  bool loads_bias;
  int64_t group_parts; // the items that share out the query heads of each tile of keys
  int64_t consumers, streamed;
  int64_t held_stages, scored_stages, weighed_stages, bias_stages;
} Sweep;

static int64_t held_rows(const Sweep *s) { return s->consumers * CONSUMER_ROWS; }
static int64_t tile_tokens(const Sweep *s) { return s->holds_keys ? s->streamed : held_rows(s); }
static int64_t tile_keys(const Sweep *s) { return s->holds_keys ? held_rows(s) : s->streamed; }
static int64_t all_heads(const Attention *a, const Sweep *s) {
  return a->parts.batch * a->parts.key_heads * (s->holds_keys ? s->group_parts : a->parts.group);
}
static int64_t held_tiles(const Attention *a, const Sweep *s) {
  return ceil_div(s->holds_keys ? a->parts.keys : a->parts.tokens, held_rows(s));
}
static int64_t swizzled_bytes(int64_t rows, int64_t width) {
  return rows * ceil_div(width, PANEL) * LINE_BYTES;
}

static int64_t shared_bytes(const Attention *a, const Sweep *s) {
  int64_t held = swizzled_bytes(held_rows(s), a->parts.key_size) +
                 s->sums_scored * swizzled_bytes(held_rows(s), a->parts.value_size);
  int64_t facts = s->holds_keys ? s->streamed * ROW_FACTS_BYTES : 0;
  return s->held_stages * held + s->scored_stages * (swizzled_bytes(s->streamed, a->parts.key_size) + facts) +
         s->weighed_stages * swizzled_bytes(s->streamed, a->parts.value_size) +
         s->bias_stages * swizzled_bytes(tile_tokens(s), tile_keys(s)) + CONTROL_BYTES;
}

static bool fits(const Attention *a, const Sweep *s) {
  int64_t sums = (s->sums_scored * round_up(a->parts.key_size, TILE_STEP) +
                  s->sums_values * round_up(a->parts.value_size, TILE_STEP)) /
                 2;
  int64_t scores = s->sums_scored ? s->streamed : s->streamed * 3 / 4; // two tiles, or one and its rounding
  return sums + scores <= (s->consumers == 2 ? 192 : 128) &&
         shared_bytes(a, s) <= a->device->limits.shared_bytes_per_block;
}

// Of those that are padded to whole tiles, or cut by the diagonal.
static double useful_share(const Attention *a, const Sweep *s) {
  double length = (double)(s->holds_keys ? a->parts.keys : a->parts.tokens), rows = (double)held_rows(s);
  double waves = (double)(all_heads(a, s) * held_tiles(a, s)) / a->device->limits.multiprocessors;
  return length / (rows * (double)held_tiles(a, s)) * (a->attrs->causal ? length / (length + 2 * rows) : 1) *
         waves / (waves + 0.5);
}

static bool choose_tiles(const Attention *a, Sweep *s) {
  s->consumers = 2;
  s->held_stages = 1;
  s->scored_stages = s->weighed_stages = 2;
  s->bias_stages = s->loads_bias ? 2 : 0;
  for (s->streamed = MOST_STREAMED; !fits(a, s); s->streamed /= 2)
    if (s->streamed == 32) return false;
  // With short heads the softmax takes as long as the products, and a third consumer fills the gaps.
  Sweep three = *s;
  three.consumers = 3;
  if (fits(a, &three) && 1.1 * useful_share(a, &three) > useful_share(a, s)) *s = three;
  int64_t *stages[] = {&s->scored_stages, &s->held_stages, &s->weighed_stages, &s->scored_stages,
                       &s->weighed_stages};
  for (size_t i = 0; i < COUNT_OF(stages); i++) {
    ++*stages[i];
    if (!fits(a, s)) --*stages[i];
  }
  return true;
}

// Of rows [first, end) of an operand, in boxes of a panel by `rows`. An axis that repeats has one entry.
static Place tensor_map(const Lowering *lowering, int operand, int64_t first, int64_t end, int64_t rows) {
  const Layout *layout = &lowering->step->operands[operand];
  const int64_t *dims = layout->shape.dims, *strides = layout->strides, size = dtype_size(layout->dtype);
  TensorBoxes *boxes = NEW(lowering->cx, TensorBoxes);
  *boxes = (TensorBoxes){(int)size,
                         {PANEL, (uint32_t)rows, 1, 1, 1},
                         {(uint64_t)dims[3], 1, 1, 1, 1},
                         .byte_strides = {VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES}};
  static const int places[] = {4, 3, 1};
  for (int axis = 0; axis < 3; axis++) {
    if (dims[axis] == 1 || !strides[axis]) continue;
    boxes->extents[places[axis]] = (uint64_t)(axis == 2 ? end - first : dims[axis]);
    boxes->byte_strides[places[axis] - 1] = (uint64_t)(strides[axis] * size);
  }
  return (Place){PLACE_OPERAND, operand, first * strides[2] * size, .boxes = boxes};
}

// The keys that some token sees, as far as is known before the run.
static int64_t first_seen_key(const Attention *a) {
  return a->attrs->window ? max64(a->attrs->offset - a->attrs->window + 1, 0) : 0;
}
static int64_t seen_keys_end(const Attention *a) {
  return a->attrs->causal && a->parts.offsets < 0 ? min64(a->attrs->offset + a->parts.tokens, a->parts.keys)
                                                  : a->parts.keys;
}

// Heads whose streamed rows fit in the L2 cache together, but enough that long items start early.
static int64_t section_heads(const Attention *a, const Sweep *s) {
  if (!a->attrs->causal) return 1;
  const GpuLimits *gpu = &a->device->limits;
  int64_t rows = s->holds_keys ? a->rows / s->group_parts : ceil_div(a->parts.keys, a->parts.group);
  int64_t most =
      max64(gpu->l2_bytes / 3 / (rows * (a->parts.key_size + a->parts.value_size) * dtype_size(a->dtype)),
            ceil_div(4 * gpu->multiprocessors, held_tiles(a, s)));
  return ceil_div(all_heads(a, s), ceil_div(all_heads(a, s), most));
}

// Adds the launch that tells which tiles the mask hides or leaves alone, if that can pay.
static Place classify_tiles(Lowering *lowering, const Attention *a, const Sweep *s, Text *form) {
  Mask mask = describe_mask(lowering, a);
  Shape shape = SHAPE(mask.sieve_extents[0], mask.sieve_extents[1],
                      ceil_div(mask.sieve_extents[2], tile_tokens(s)), ceil_div(a->parts.keys, tile_keys(s)));
  Layout kinds = layout_row_major(lowering->cx, NO_BUFFER, DT_UINT8, shape);
  int64_t strides[4];
  for (int axis = 0; axis < 4; axis++) strides[axis] = shape.dims[axis] > 1 ? kinds.strides[axis] : 0;
  kinds.strides = strides;
  bool pays = mask.sieve && a->parts.offsets < 0 && a->parts.keys > 256 && a->parts.tokens > 256;
  form_add_array(form, "Kinds", &kinds, 1);
  form_add_number(form, "HAS_KINDS", pays);
  form_add_number(form, "CLASSIFYING_THREADS", CLASSIFYING_THREADS);
  if (!pays) return NULL_PLACE;
  Place place = add_workspace(lowering, shape_size(shape));
  TemplateLaunch launch = {"tile_kinds.cuh", form_function(form, "classify_tiles<Form>"), shape_size(shape),
                           .threads = CLASSIFYING_THREADS};
  add_attention_launch(lowering, a, launch, PLACES(place));
  return place;
}

static void add_sweep(Lowering *lowering, const Attention *a, const Sweep *s, Text form, const Place *own) {
  enum { SHARED_PLACES = 7, OWN_PLACES = 4 };
  bool is_gradient = lowering->step->call->prim == PRIM_ATTENTION_VJP;
  Mask mask = describe_mask(lowering, a);
  TemplateLaunch launch = {.header = is_gradient ? "wgmma_attention_vjp.cuh" : "wgmma_attention.cuh",
                           .blocks =
                               min64(all_heads(a, s) * held_tiles(a, s), a->device->limits.multiprocessors),
                           .threads = (int)(s->consumers + 1) * WARPGROUP,
                           .shared_bytes = (int)shared_bytes(a, s)};
  form_add_number(&form, "HOLDS_KEYS", s->holds_keys);
  form_add_number(&form, "SUMS_SCORED", s->sums_scored);
  form_add_number(&form, "SUMS_VALUES", s->sums_values);
  form_add_number(&form, "GROUP_PARTS", s->group_parts);
  form_add_number(&form, "CONSUMERS", s->consumers);
  form_add_number(&form, "STREAMED", s->streamed);
  form_add_number(&form, "HELD_STAGES", s->held_stages);
  form_add_number(&form, "SCORED_STAGES", s->scored_stages);
  form_add_number(&form, "WEIGHED_STAGES", s->weighed_stages);
  form_add_number(&form, "BIAS_STAGES", s->bias_stages);
  const Layout *bias = &lowering->step->operands[s->loads_bias ? mask.tiled : QUERIES];
  form_add_number(&form, "BIAS_HAS_BATCH", bias->strides[0] != 0);
  form_add_number(&form, "BIAS_HAS_HEADS", bias->strides[1] != 0);
  form_add_number(&form, "FIRST_SEEN_KEY", first_seen_key(a));
  form_add_number(&form, "SECTION", section_heads(a, s));
  form_add_number(&form, "BATCH_IS_INNER", s->loads_bias && bias->strides[1] && !bias->strides[0]);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  Place kinds = classify_tiles(lowering, a, s, &form);
  launch.function = form_function(&form, is_gradient ? "wgmma_sweep_gradients<Form>" : "wgmma_attend<Form>");
  Place places[SHARED_PLACES + OWN_PLACES] = {
      tensor_map(lowering, QUERIES, 0, a->parts.tokens, tile_tokens(s)),
      tensor_map(lowering, KEYS, first_seen_key(a), seen_keys_end(a), tile_keys(s)),
      tensor_map(lowering, VALUES, first_seen_key(a), seen_keys_end(a), tile_keys(s)),
      s->loads_bias ? tensor_map(lowering, mask.tiled, 0, a->parts.tokens, tile_tokens(s)) : NULL_PLACE,
      optional_place(a->parts.offsets),
      kinds,
      add_counters(lowering, 1)};
  for (int i = 0; i < OWN_PLACES; i++) places[SHARED_PLACES + i] = own[i];
  add_attention_launch(lowering, a, launch, places, COUNT_OF(places));
}

static bool is_suitable(const Lowering *lowering, const Attention *a) {
  const Layout *operands = lowering->step->operands;
  bool has_known_keys = a->parts.offsets < 0 || !a->attrs->window;
  return a->device->limits.arch == ARCH && dtype_is_half(a->dtype) && !a->attrs->cache && has_known_keys &&
         max64(a->parts.key_size, a->parts.value_size) <= WIDEST_HEAD &&
         first_seen_key(a) < seen_keys_end(a) &&
         a->parts.batch * a->parts.key_heads * a->parts.group *
                 ceil_div(max64(a->parts.tokens, a->parts.keys), CONSUMER_ROWS) <=
             MOST_INDEX &&
         suits_tma(&operands[QUERIES], false) && suits_tma(&operands[KEYS], false) &&
         suits_tma(&operands[VALUES], false);
}

// A dense bias comes through shared memory, if there is room.
static bool choose_sweep(const Lowering *lowering, const Attention *a, Sweep *s) {
  s->loads_bias = a->parts.offsets < 0 && describe_mask(lowering, a).tiled >= 0;
  if (choose_tiles(a, s)) return true;
  s->loads_bias = false;
  return choose_tiles(a, s);
}

bool wgmma_lower_attention(Lowering *lowering, const Attention *a, Text form) {
  Sweep s = {.sums_values = true, .group_parts = 1};
  if (!is_suitable(lowering, a) || a->parts.tokens <= CONSUMER_ROWS || !choose_sweep(lowering, a, &s))
    return false;
  // With few items and many keys, the other kernel keeps the GPU busy by splitting the keys.
  if (6 * all_heads(a, &s) * held_tiles(a, &s) <= a->device->limits.multiprocessors && a->parts.keys >= 1024)
    return false;
  add_sweep(
      lowering, a, &s, form,
      (Place[]){optional_place(a->parts.sinks), result_place(0), result_place(1), sink_shares_place(a)});
  return true;
}

// No item should be longer than a multiprocessor's share. Under the causal rule the longest is twice the
// mean, and their lengths even out only over more of them.
static int64_t count_group_parts(const Attention *a) {
  int64_t items = a->parts.batch * a->parts.key_heads * ceil_div(a->parts.keys, 2 * CONSUMER_ROWS), parts = 1;
  int64_t wanted = a->device->limits.multiprocessors * (a->attrs->causal ? 12 : 3) / 4;
  while (parts < a->parts.group && (items * parts < wanted || a->parts.group % parts)) parts++;
  return parts;
}

bool wgmma_lower_attention_vjp(Lowering *lowering, const Attention *a, Text form, Place facts) {
  if (!is_suitable(lowering, a) || a->parts.offsets >= 0 ||
      !suits_tma(&lowering->step->operands[a->parts.rest + D_OUT], false) ||
      a->parts.tokens < LEAST_WGMMA_VJP_TOKENS)
    return false;
  // The sums of both dk and dv fit in registers only for heads up to 128.
  bool splits = a->parts.key_size + a->parts.value_size > WIDEST_HEAD;
  int64_t parts = count_group_parts(a);
  Sweep sweeps[] = {{.sums_scored = true, .group_parts = 1},
                    {.holds_keys = true, .sums_scored = true, .sums_values = !splits, .group_parts = parts},
                    {.holds_keys = true, .sums_values = true, .group_parts = parts}};
  for (int i = 0; i < 2 + splits; i++)
    if (!choose_sweep(lowering, a, &sweeps[i])) return false;
  int64_t sums =
      a->parts.batch * a->parts.key_heads * a->parts.keys * (a->parts.key_size + a->parts.value_size);
  Place dk = gradient_place(a, KEYS), dv = gradient_place(a, VALUES);
  Place partial = parts > 1 ? add_workspace(lowering, parts * sums * (int64_t)sizeof(float)) : NULL_PLACE;
  for (const Sweep *s = sweeps; s < sweeps + 2 + splits; s++)
    add_sweep(lowering, a, s, form_copy(&form),
              (Place[]){tensor_map(lowering, a->parts.rest + D_OUT, 0, a->parts.tokens, tile_tokens(s)),
                        facts,
                        !s->holds_keys ? gradient_place(a, QUERIES)
                        : parts > 1    ? partial
                                       : dk,
                        dv});
  if (parts == 1) return true;
  const char *merge =
      form_function(&form, format_string(lowering->cx, "sum_group_parts<Form, %d>", (int)parts));
  add_template_launch(lowering, thread_for_each("wgmma_attention_vjp.cuh", merge, sums / 4),
                      PLACES(partial, dk, dv));
  return true;
}
