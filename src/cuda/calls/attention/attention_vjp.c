// ATTENTION_VJP: the choice of tiles for attention_vjp.cuh.
#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"

#define WIDEST_SLICE 128 // of the columns of dk and of dv, whose sums a warp keeps in registers
#define M_FRAGMENTS 2    // the fragments of rows or keys that a warp holds
#define MOST_WARPS 4
#define FEW_ROWS 16
#define MANY_KEYS 512

typedef struct {
  int64_t warps, streamed;
  int64_t slices, key_slice, value_slice;
} Tiling;

static int64_t held(const Tiling *t) { return t->warps * M_FRAGMENTS * FRAGMENT_SIDE; }

static int64_t shared_bytes(const Attention *a, const Tiling *t) {
  int64_t rows = held(t) + 2 * t->streamed;
  return tile_bytes(a->dtype, rows, t->key_slice * t->slices) +
         tile_bytes(a->dtype, rows, t->value_slice * t->slices);
}

static Tiling choose_tiling(const Attention *a) {
  Tiling t = {.warps = MOST_WARPS,
              .slices = ceil_div(max64(a->parts.key_size, a->parts.value_size), WIDEST_SLICE)};
  t.key_slice = round_up(ceil_div(a->parts.key_size, t.slices), TILE_STEP);
  t.value_slice = round_up(ceil_div(a->parts.value_size, t.slices), TILE_STEP);
  t.streamed = has_tensor_cores(a->device, a->dtype) && t.key_slice + t.value_slice <= WIDEST_SLICE ? 64 : 32;
  int64_t longest = max64(a->rows, a->parts.keys);
  while (t.streamed > TILE_STEP && longest <= t.streamed / 2) t.streamed /= 2;
  while (t.warps > 1 && longest <= held(&t) / 2) t.warps /= 2;
  int64_t room = a->device->limits.shared_bytes_per_block;
  while (t.streamed > TILE_STEP && shared_bytes(a, &t) > room / 2) t.streamed /= 2;
  while (t.warps > 1 && shared_bytes(a, &t) > room) t.warps /= 2;
  return t;
}

// So few rows and heads would leave the GPU idle, and their scores take less room than the keys.
static bool is_better_as_products(const Attention *a) {
  return a->rows <= FEW_ROWS && a->parts.keys >= MANY_KEYS &&
         3 * a->parts.batch * a->parts.key_heads <= a->device->limits.multiprocessors && sees_every_key(a);
}

static bool claims(const CudaDevice *device, const Node *node) {
  Attention a = attention_of(device, node);
  if (!attention_is_supported(&a) || is_better_as_products(&a)) return false;
  Tiling t = choose_tiling(&a);
  return shared_bytes(&a, &t) <= device->limits.shared_bytes_per_block;
}

// The wgmma kernels read the facts of whole tiles of tokens.
static int64_t fact_tokens(const Attention *a) {
  return round_up(a->parts.tokens, a->parts.tokens < LEAST_WGMMA_VJP_TOKENS ? 2 : MOST_STREAMED);
}

static Place find_row_facts(Lowering *lowering, const Attention *a, const Tiling *t, Text form) {
  int64_t heads = a->parts.batch * a->parts.key_heads;
  TemplateLaunch launch = {.header = "row_facts.cuh",
                           .blocks = heads * ceil_div(a->rows, held(t)),
                           .threads = (int)t->warps * WARP,
                           .shared_bytes = (int)tile_bytes(a->dtype, held(t) + 2 * TILE_STEP,
                                                           round_up(a->parts.key_size, TILE_STEP))};
  form_add_number(&form, "LARGEST_EXACT_LOGSUMEXP", LARGEST_EXACT_LOGSUMEXP);
  form_add_number(&form, "THREADS", launch.threads);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  launch.function = form_function(&form, "find_row_facts<Form>");
  Place facts = add_workspace(lowering, heads * a->parts.group * fact_tokens(a) * ROW_FACTS_BYTES);
  add_attention_launch(lowering, a, launch,
                       PLACES(operand_place(QUERIES), operand_place(KEYS), optional_place(a->parts.sinks),
                              optional_place(a->parts.offsets), operand_place(a->parts.rest + OUT),
                              operand_place(a->parts.rest + LOGARITHMS), operand_place(a->parts.rest + D_OUT),
                              facts));
  return facts;
}

static void lower(Lowering *lowering) {
  const Attention a = attention_of(lowering->device, lowering->step->call);
  const Tiling t = choose_tiling(&a);
  Text form = attention_form(lowering, &a);
  form_add_number(&form, "FACT_TOKENS", fact_tokens(&a));
  Place facts = find_row_facts(lowering, &a, &t, form_copy(&form));
  if (wgmma_lower_attention_vjp(lowering, &a, form, facts)) return;

  TemplateLaunch launch = {.header = "attention_vjp.cuh",
                           .threads = (int)t.warps * WARP,
                           .shared_bytes = (int)shared_bytes(&a, &t)};
  form_add_number(&form, "M_FRAGMENTS", M_FRAGMENTS);
  form_add_number(&form, "STREAMED", t.streamed);
  form_add_number(&form, "SLICES", t.slices);
  form_add_number(&form, "KEY_SLICE", t.key_slice);
  form_add_number(&form, "VALUE_SLICE", t.value_slice);
  form_add_number(&form, "THREADS", launch.threads);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  for (int holds_keys = 0; holds_keys < 2; holds_keys++) {
    launch.function =
        form_function(&form, format_string(lowering->cx, "sweep_gradients<Form, %d>", holds_keys));
    launch.blocks =
        a.parts.batch * a.parts.key_heads * ceil_div(holds_keys ? a.parts.keys : a.rows, held(&t)) * t.slices;
    add_attention_launch(lowering, &a, launch,
                         PLACES(operand_place(QUERIES), operand_place(KEYS), operand_place(VALUES),
                                optional_place(a.parts.offsets), operand_place(a.parts.rest + D_OUT), facts,
                                gradient_place(&a, QUERIES), gradient_place(&a, KEYS),
                                gradient_place(&a, VALUES)));
  }
}

const CallRule attention_vjp_rule = {claims, attention_accepts, lower};
