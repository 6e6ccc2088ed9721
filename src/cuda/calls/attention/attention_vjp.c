// ATTENTION_VJP: the choice of tiles for attention_vjp.cuh.
#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"

#define WIDEST_SLICE 128 // of the columns of dk and of dv, whose sums a warp keeps in registers
#define M_FRAGMENTS 2    // the fragments of rows or keys that a warp holds
#define MOST_WARPS 4
#define ROW_FACTS_BYTES 16

enum { OUT, LOGARITHMS, D_OUT }; // the operands after the extras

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
  Tiling t = {.warps = MOST_WARPS, .slices = ceil_div(max64(a->key_size, a->value_size), WIDEST_SLICE)};
  t.key_slice = round_up(ceil_div(a->key_size, t.slices), TILE_STEP);
  t.value_slice = round_up(ceil_div(a->value_size, t.slices), TILE_STEP);
  t.streamed = has_tensor_cores(a->device, a->dtype) && t.key_slice + t.value_slice <= WIDEST_SLICE ? 64 : 32;
  int64_t room = a->device->limits.shared_bytes_per_block;
  while (t.streamed > TILE_STEP && shared_bytes(a, &t) > room / 2) t.streamed /= 2;
  while (t.warps > 1 && shared_bytes(a, &t) > room) t.warps /= 2;
  return t;
}

static bool claims(const CudaDevice *device, const Node *node) {
  Attention a = attention_of(device, node);
  if (!attention_is_supported(&a)) return false;
  Tiling t = choose_tiling(&a);
  return shared_bytes(&a, &t) <= device->limits.shared_bytes_per_block;
}

static void lower(Lowering *lowering) {
  const Step *step = lowering->step;
  const Attention a = attention_of(lowering->device, step->call);
  const Tiling t = choose_tiling(&a);
  TemplateLaunch launch = {.header = "attention_vjp.cuh",
                           .threads = (int)t.warps * WARP,
                           .shared_bytes = (int)shared_bytes(&a, &t)};
  Text form = attention_form(lowering, &a);
  form_add_array(&form, "Out", &step->operands[a.rest + OUT], a.value_size);
  form_add_array(&form, "Logarithms", &step->operands[a.rest + LOGARITHMS], 1);
  form_add_array(&form, "DOut", &step->operands[a.rest + D_OUT], a.value_size);
  form_add_array(&form, "DQ", &step->results[QUERIES], a.key_size);
  form_add_array(&form, "DK", &step->results[KEYS], a.key_size);
  form_add_array(&form, "DV", &step->results[VALUES], a.value_size);
  form_add_number(&form, "LARGEST_EXACT_LOGSUMEXP", LARGEST_EXACT_LOGSUMEXP);
  form_add_number(&form, "M_FRAGMENTS", M_FRAGMENTS);
  form_add_number(&form, "STREAMED", t.streamed);
  form_add_number(&form, "SLICES", t.slices);
  form_add_number(&form, "KEY_SLICE", t.key_slice);
  form_add_number(&form, "VALUE_SLICE", t.value_slice);
  form_add_number(&form, "THREADS", launch.threads);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);

  int64_t heads = a.batch * a.key_heads;
  Place facts = add_workspace(lowering, heads * a.rows * ROW_FACTS_BYTES);
  for (int holds_keys = 0; holds_keys < 2; holds_keys++) {
    launch.function =
        form_function(&form, format_string(lowering->cx, "sweep_gradients<Form, %d>", holds_keys));
    launch.blocks = heads * ceil_div(holds_keys ? a.keys : a.rows, held(&t)) * t.slices;
    add_template_launch(lowering, launch,
                        PLACES(operand_place(QUERIES), operand_place(KEYS), operand_place(VALUES),
                               optional_place(a.mask), optional_place(a.sinks), optional_place(a.offsets),
                               operand_place(a.rest + OUT), operand_place(a.rest + LOGARITHMS),
                               operand_place(a.rest + D_OUT), facts, result_place(QUERIES),
                               result_place(KEYS), result_place(VALUES)));
  }
}

const CallRule attention_vjp_rule = {claims, attention_accepts, lower};
