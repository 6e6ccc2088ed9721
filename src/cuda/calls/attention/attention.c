// ATTENTION: the choice of tiles for attention.cuh.
#include "cuda/calls/attention/attention.h"

#include "base/numbers.h"
#include "cuda/calls/cudnn/cudnn.h"

#define WIDEST_SLICE 256      // of the values' columns, whose sums a warp keeps in registers
#define WIDEST_TALL_SLICE 128 // the same for a warp of 32 rows
#define LEAST_PRODUCT_ROWS 16
#define MOST_ROW_WARPS 4
#define MOST_KEY_WARPS 8
#define MOST_STAGES 5
#define BYTES_TO_SPLIT (128 << 10) // a block reads fewer keys than this in the time that a merge takes
#define LEAST_SPLIT_BYTES (32 << 10)

typedef struct {
  int64_t m_fragments, row_warps; // a warp has `m_fragments` MMA fragments of rows
  int64_t warp_keys, key_warps;   // of each tile of keys
  int64_t stages;
  int64_t key_width, slices, value_slice;
} Tiling;

static int64_t tile_rows(const Tiling *t) { return t->m_fragments * FRAGMENT_SIDE * t->row_warps; }
static int64_t tile_keys(const Tiling *t) { return t->warp_keys * t->key_warps; }

static int64_t whole_blocks(const Attention *a, const Tiling *t) {
  return a->parts.batch * a->parts.key_heads * ceil_div(a->rows, tile_rows(t)) * t->slices;
}

// Of a RowPart.
static int64_t part_bytes(int64_t width) { return round_up(width + 2, 2) * (int64_t)sizeof(float); }

static int64_t shared_bytes(const Attention *a, const Tiling *t) {
  int64_t stage =
      tile_bytes(a->dtype, tile_keys(t), t->key_width) + tile_bytes(a->dtype, tile_keys(t), t->value_slice);
  return max64(tile_bytes(a->dtype, tile_rows(t), t->key_width) + t->stages * stage,
               tile_rows(t) * t->key_warps * part_bytes(t->value_slice));
}

static int64_t most_keys_seen(const Attention *a) {
  return a->attrs->causal && a->attrs->window
             ? min64(min64(a->attrs->window, a->parts.keys) + a->parts.tokens, a->parts.keys)
             : a->parts.keys;
}

static int64_t useful_stages(const Attention *a, const Tiling *t, int64_t splits) {
  if (a->attrs->cache == CACHE_PACKED) return 2;
  return min64(ceil_div(most_keys_seen(a), splits * tile_keys(t)) + 1, MOST_STAGES);
}

// A packed row is decoded 32 numbers at a time.
static int64_t column_step(const Attention *a) { return a->attrs->cache == CACHE_PACKED ? 32 : TILE_STEP; }

static void slice_values(const Attention *a, Tiling *t, int64_t widest) {
  t->slices = ceil_div(a->parts.value_size, widest);
  t->value_slice = round_up(ceil_div(a->parts.value_size, t->slices), column_step(a));
}

static Tiling largest_tiling(const Attention *a) {
  Tiling t = {.m_fragments = 4, .row_warps = MOST_ROW_WARPS, .key_warps = 1, .stages = 2};
  t.key_width = round_up(a->parts.key_size, TILE_STEP);
  slice_values(a, &t, WIDEST_SLICE);
  if (t.value_slice > WIDEST_TALL_SLICE || a->rows <= tile_rows(&t) / 2 ||
      whole_blocks(a, &t) < 2 * a->device->limits.multiprocessors)
    t.m_fragments = a->rows > FRAGMENT_SIDE ? 2 : 1;
  t.warp_keys = has_tensor_cores(a->device, a->dtype) && t.m_fragments * t.value_slice <= 256 ? 64 : 32;
  while (t.row_warps > 1 && a->rows <= tile_rows(&t) / 2) t.row_warps /= 2;
  if (t.row_warps == MOST_ROW_WARPS) return t;
  // With few rows, the work is to read the keys: many warps, and many tiles under way.
  t.warp_keys = TILE_STEP;
  t.key_warps = MOST_KEY_WARPS / t.row_warps;
  while (t.key_warps > 1 && most_keys_seen(a) <= tile_keys(&t) / 2) t.key_warps /= 2;
  t.stages = useful_stages(a, &t, 1);
  return t;
}

// False if it cannot be made smaller.
static bool shrink(const Attention *a, Tiling *t) {
  if (t->stages > 3 || (t->stages > 2 && t->key_warps <= 2))
    t->stages--;
  else if (t->key_warps > 1)
    t->key_warps /= 2;
  else if (t->warp_keys > TILE_STEP)
    t->warp_keys /= 2;
  else if (t->m_fragments > 2)
    t->m_fragments /= 2;
  else if (t->row_warps > 1)
    t->row_warps /= 2;
  else if (t->value_slice > column_step(a))
    slice_values(a, t, t->value_slice - column_step(a));
  else
    return false;
  return true;
}

// Where there are blocks enough, two share a multiprocessor, so that one works while the other waits.
static Tiling choose_tiling(const Attention *a) {
  const GpuLimits *gpu = &a->device->limits;
  Tiling t = largest_tiling(a);
  bool shares = whole_blocks(a, &t) > gpu->multiprocessors;
  while (shares && shared_bytes(a, &t) > gpu->shared_bytes_per_block / 2 - 1024 && tile_keys(&t) > 32)
    shrink(a, &t);
  while (shared_bytes(a, &t) > gpu->shared_bytes_per_block && shrink(a, &t)) continue;
  return t;
}

static int64_t count_splits(const Attention *a, const Tiling *t) {
  int64_t bytes = most_keys_seen(a) * (t->key_width + t->value_slice) * dtype_size(a->dtype);
  if (bytes <= BYTES_TO_SPLIT) return 1;
  return clamp64(a->device->limits.multiprocessors / whole_blocks(a, t), 1,
                 min64(bytes / LEAST_SPLIT_BYTES, ceil_div(most_keys_seen(a), tile_keys(t))));
}

// As in latent attention: each slice of the values would work the scores out again, and they take less room
// than the keys.
static bool is_better_as_products(const Attention *a) {
  return has_tensor_cores(a->device, a->dtype) && a->parts.value_size > WIDEST_SLICE &&
         a->rows >= LEAST_PRODUCT_ROWS && a->rows <= a->parts.key_size / 2 && sees_every_key(a);
}

static bool claims(const CudaDevice *device, const Node *node) {
  Attention a = attention_of(device, node);
  if (!attention_is_supported(&a) || is_better_as_products(&a)) return false;
  Tiling t = choose_tiling(&a);
  return shared_bytes(&a, &t) <= device->limits.shared_bytes_per_block;
}

static Place cache_place(const Step *step, const Attention *a, int i) {
  return a->parts.rest + i < step->operand_count ? operand_place(a->parts.rest + i) : NULL_PLACE;
}

static void form_add_cache(Text *form, const Step *step, const Attention *a) {
  static const char *const parts[] = {"First", "Second", "Third"};
  form_add_number(form, "CACHE", a->attrs->cache);
  form_add_number(form, "STORED_KEYS", step->operands[KEYS].shape.dims[2]);
  form_add_number(form, "PACKED_BITS", a->attrs->packed.bits);
  form_add_number(form, "PACKED_GROUP", a->attrs->packed.group_size);
  for (int side = KEYS; side <= VALUES; side++) {
    text_printf(form, "    struct %s {\n", side == KEYS ? "Keys" : "Values");
    for (int i = 0; i < (int)COUNT_OF(parts); i++) {
      int more = a->parts.rest + 2 * (i - 1) + side - KEYS;
      const Layout *layout = &step->operands[i && more < step->operand_count ? more : side];
      form_add_array(form, parts[i], layout, layout->shape.dims[layout->shape.rank - 1]);
    }
    text_printf(form, "    };\n");
  }
}

static void lower(Lowering *lowering) {
  const Step *step = lowering->step;
  const Attention a = attention_of(lowering->device, step->call);
  Text form = attention_form(lowering, &a);
  bool prefers_library = cudnn_goes_first();
  if (!prefers_library && wgmma_lower_attention(lowering, &a, form)) return;
  if (!a.attrs->cache && cudnn_lower_attention(lowering)) return;
  if (prefers_library && wgmma_lower_attention(lowering, &a, form)) return;
  Tiling t = choose_tiling(&a);
  int64_t splits = count_splits(&a, &t), all_rows = a.parts.batch * a.parts.key_heads * a.rows;
  t.stages = min64(t.stages, useful_stages(&a, &t, splits));
  TemplateLaunch launch = {.header = "attention.cuh",
                           .blocks = whole_blocks(&a, &t) * splits,
                           .threads = (int)(t.row_warps * t.key_warps * WARP),
                           .shared_bytes = (int)shared_bytes(&a, &t)};
  form_add_cache(&form, step, &a);
  form_add_number(&form, "M_FRAGMENTS", t.m_fragments);
  form_add_number(&form, "ROW_WARPS", t.row_warps);
  form_add_number(&form, "WARP_KEYS", t.warp_keys);
  form_add_number(&form, "KEY_WARPS", t.key_warps);
  form_add_number(&form, "STAGES", t.stages);
  form_add_number(&form, "KEY_WIDTH", t.key_width);
  form_add_number(&form, "SLICES", t.slices);
  form_add_number(&form, "VALUE_SLICE", t.value_slice);
  form_add_number(&form, "SPLITS", splits);
  form_add_number(&form, "THREADS", launch.threads);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  launch.function = form_function(&form, "attend<Form>");

  Place sinks = optional_place(a.parts.sinks), offsets = optional_place(a.parts.offsets);
  Place sink_shares = sink_shares_place(&a);
  Place parts =
      splits > 1 ? add_workspace(lowering, all_rows * splits * part_bytes(a.parts.value_size)) : NULL_PLACE;
  add_attention_launch(lowering, &a, launch,
                       PLACES(operand_place(QUERIES), operand_place(KEYS), operand_place(VALUES),
                              cache_place(step, &a, 0), cache_place(step, &a, 1), cache_place(step, &a, 2),
                              cache_place(step, &a, 3), sinks, offsets, result_place(0), result_place(1),
                              sink_shares, parts));
  if (splits == 1) return;
  const char *merge = form_function(&form, "merge_splits<Form>");
  add_template_launch(lowering, thread_for_each(launch.header, merge, all_rows * a.parts.value_size),
                      PLACES(parts, sinks, offsets, result_place(0), result_place(1), sink_shares));
}

const CallRule attention_rule = {claims, attention_accepts, lower};
