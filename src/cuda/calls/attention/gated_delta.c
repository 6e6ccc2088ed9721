// GATED_DELTA: the choice of thread groups and tiles for gated_delta.cuh.
#include "base/numbers.h"
#include "cuda/calls/tiles.h"

#define THREADS 128
#define GROUP_ROWS 2       // of the state, which share each load of a key
#define LANE_COLUMNS 8     // of a row, unless a whole warp has more
#define LONGEST_KEY 1024   // that registers hold
#define TILE_ELEMENTS 2048 // of keys
#define MOST_TILE_TOKENS 16
#define STAGES 2

enum { QUERIES, KEYS, VALUES, DECAYS, RATES, STATE };

static bool claims(const CudaDevice *device, const Node *node) {
  (void)device;
  const Node *k = node->operands[KEYS], *v = node->operands[VALUES];
  return node_size(k) && node_size(v) && node_dim(k, 3) <= LONGEST_KEY &&
         max64(node_dim(v, 1), node_dim(v, 3)) <= MOST_INDEX;
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  (void)device, (void)call;
  return operand >= DECAYS || suits_tiles(layout);
}

static void lower(Lowering *lowering) {
  const Layout *operands = lowering->step->operands, *results = lowering->step->results;
  const int64_t *dims = operands[VALUES].shape.dims, *key_dims = operands[KEYS].shape.dims;
  int64_t batch = dims[0], tokens = dims[1], heads = dims[2], value_size = dims[3], key_size = key_dims[3];
  int64_t thread_group = 1;
  while (thread_group < WARP && thread_group * LANE_COLUMNS < key_size) thread_group *= 2;
  int64_t key_width = round_up(key_size, 4 * thread_group), block_rows = THREADS / thread_group * GROUP_ROWS;
  int64_t tile_tokens = min64(min64(TILE_ELEMENTS / key_width, MOST_TILE_TOKENS), tokens);
  int64_t stage_bytes = 2 * tile_bytes(DT_FLOAT32, tile_tokens, key_width) +
                        tile_bytes(DT_FLOAT32, tile_tokens, block_rows) +
                        round_up(tile_bytes(DT_FLOAT32, tile_tokens, 2), VECTOR_BYTES);
  TemplateLaunch launch = {.header = "gated_delta.cuh",
                           .blocks = batch * heads * ceil_div(value_size, block_rows),
                           .threads = THREADS,
                           .shared_bytes = (int)(STAGES * stage_bytes)};
  Text form = form_begin(lowering->cx, DT_FLOAT32);
  form_add_array(&form, "Q", &operands[QUERIES], key_size);
  form_add_array(&form, "K", &operands[KEYS], key_size);
  form_add_array(&form, "V", &operands[VALUES], value_size);
  form_add_array(&form, "Decays", &operands[DECAYS], 1);
  form_add_array(&form, "Rates", &operands[RATES], 1);
  form_add_array(&form, "State", &operands[STATE], 1);
  form_add_array(&form, "Y", &results[0], 1);
  form_add_array(&form, "NewState", &results[1], 1);
  form_add_number(&form, "TOKENS", tokens);
  form_add_number(&form, "HEADS", heads);
  form_add_number(&form, "GROUP", heads / key_dims[2]);
  form_add_number(&form, "KEY_SIZE", key_size);
  form_add_number(&form, "VALUE_SIZE", value_size);
  form_add_number(&form, "KEY_WIDTH", key_width);
  form_add_number(&form, "THREAD_GROUP", thread_group);
  form_add_number(&form, "GROUP_ROWS", GROUP_ROWS);
  form_add_number(&form, "TILE_TOKENS", tile_tokens);
  form_add_number(&form, "STAGES", STAGES);
  form_add_number(&form, "THREADS", THREADS);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  launch.function = form_function(&form, "gated_delta<Form>");
  add_template_launch(lowering, launch,
                      PLACES(operand_place(QUERIES), operand_place(KEYS), operand_place(VALUES),
                             operand_place(DECAYS), operand_place(RATES), operand_place(STATE),
                             result_place(0), result_place(1)));
}

const CallRule gated_delta_rule = {claims, accepts, lower};
