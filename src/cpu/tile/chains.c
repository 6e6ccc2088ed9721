// Joins a stage's loops into chains.
#include "cpu/tile/emit.h"

LinkKind map_link(Prim prim, DType type) {
  static const LinkKind on_floats[PRIM_COUNT] = {
      [PRIM_ABS] = LINK_ABS,           [PRIM_NEGATIVE] = LINK_NEGATIVE,
      [PRIM_SQUARE] = LINK_SQUARE,     [PRIM_SQRT] = LINK_SQRT,
      [PRIM_RSQRT] = LINK_RSQRT,       [PRIM_EXP] = LINK_EXP,
      [PRIM_ERF] = LINK_ERF,           [PRIM_LOG] = LINK_LOG,
      [PRIM_TANH] = LINK_TANH,         [PRIM_SIGMOID] = LINK_SIGMOID,
      [PRIM_ADD] = LINK_ADD,           [PRIM_SUBTRACT] = LINK_SUBTRACT,
      [PRIM_MULTIPLY] = LINK_MULTIPLY, [PRIM_DIVIDE] = LINK_DIVIDE,
      [PRIM_MAXIMUM] = LINK_MAXIMUM,   [PRIM_MINIMUM] = LINK_MINIMUM,
      [PRIM_LESS] = LINK_LESS,         [PRIM_GREATER] = LINK_GREATER,
      [PRIM_EQUAL] = LINK_EQUAL,       [PRIM_FMA] = LINK_FMA};
  static const LinkKind on_int32[PRIM_COUNT] = {
      [PRIM_MAXIMUM] = LINK_MAXIMUM_INT32,    [PRIM_MINIMUM] = LINK_MINIMUM_INT32,
      [PRIM_LESS] = LINK_LESS_INT32,          [PRIM_GREATER] = LINK_GREATER_INT32,
      [PRIM_LESS_EQUAL] = LINK_AT_MOST_INT32, [PRIM_GREATER_EQUAL] = LINK_AT_LEAST_INT32};
  static const LinkKind on_uint32[PRIM_COUNT] = {[PRIM_LESS] = LINK_LESS_UINT32,
                                                 [PRIM_GREATER] = LINK_GREATER_UINT32,
                                                 [PRIM_RIGHT_SHIFT] = LINK_SHIFT_RIGHT};
  static const LinkKind on_either[PRIM_COUNT] = {[PRIM_ADD] = LINK_ADD_INT32,
                                                 [PRIM_SUBTRACT] = LINK_SUBTRACT_INT32,
                                                 [PRIM_MULTIPLY] = LINK_MULTIPLY_INT32,
                                                 [PRIM_EQUAL] = LINK_EQUAL_INT32};
  if (lane_size(type) != 4) return LINK_NONE;
  switch (prim) {
  case PRIM_SELECT: return LINK_SELECT;
  case PRIM_BITWISE_AND:
  case PRIM_LOGICAL_AND: return LINK_AND;
  case PRIM_BITWISE_OR:
  case PRIM_LOGICAL_OR: return LINK_OR;
  default:
    if (!dtype_is_integer(type)) return type == DT_FLOAT32 ? on_floats[prim] : LINK_NONE;
    return on_either[prim] ? on_either[prim] : type == DT_INT32 ? on_int32[prim] : on_uint32[prim];
  }
}

LinkKind cast_link(DType from, DType to) {
  if (from == DT_FLOAT32 && to == DT_INT32) return LINK_TO_INT32;
  if (to != DT_FLOAT32 || lane_size(from) != 4) return LINK_NONE;
  return from == DT_UINT32 ? LINK_FROM_UINT32 : LINK_FROM_INT32;
}

const StoredLinks stored_links[DT_COUNT] = {
    [DT_BOOL] = {LINK_LOAD_BOOL, LINK_STORE_BYTES, LINK_NONE},
    [DT_UINT8] = {LINK_LOAD_UINT8, LINK_STORE_BYTES, LINK_NARROW_UINT8},
    [DT_INT8] = {LINK_LOAD_INT8, LINK_STORE_BYTES, LINK_NARROW_INT8},
    [DT_UINT16] = {LINK_LOAD_UINT16, LINK_STORE_HALVES, LINK_NONE},
    [DT_INT16] = {LINK_LOAD_INT16, LINK_STORE_HALVES, LINK_NONE},
    [DT_FLOAT16] = {LINK_LOAD_FLOAT16, LINK_STORE_FLOAT16, LINK_NARROW_FLOAT16},
    [DT_BFLOAT16] = {LINK_LOAD_BFLOAT16, LINK_STORE_BFLOAT16, LINK_NARROW_BFLOAT16},
};

// Ordering

typedef enum { BEFORE_CHAIN, IN_CHAIN, AFTER_CHAIN } Timing;

typedef struct {
  Emitter *e;
  uint8_t *timings;          // by slot
  Stage ordered, waiting[2]; // IN_CHAIN and AFTER_CHAIN
} Orderer;

static Timing earliest_timing(const Orderer *o, const Op *op) {
  // Stores keep their place after loads, which may be of the same array.
  Timing timing = op->kind == OP_STORE ? IN_CHAIN : BEFORE_CHAIN;
  SlotId slots[MAX_OP_SLOTS];
  for (int n = op_slots(op, slots); n--;)
    if (o->timings[slots[n]] > timing) timing = o->timings[slots[n]];
  return timing;
}

// With nothing to take from other links, reductions are faster as loops.
static void unlink_lone_reductions(Stage *chain) {
  FOR_EACH (op, chain)
    if (!link_reduces(op->link)) return;
  FOR_EACH (op, chain) op->link = LINK_NONE;
}

static void end_chain(Orderer *o) {
  unlink_lone_reductions(&o->waiting[0]);
  for (int list = 0; list < 2; list++) {
    Stage *ops = &o->waiting[list];
    FOR_EACH (op, ops) {
      if (op->link) op->links_left = (int)(ops->items + ops->count - op);
      if (op->out != NO_SLOT) o->timings[op->out] = BEFORE_CHAIN;
      PUSH(o->e->scratch, &o->ordered, *op);
    }
    ops->count = 0;
  }
}

// Moves the other ops before or after the links, so that chains are long.
void order_chains(Emitter *e) {
  Orderer o = {.e = e, .timings = NEW_ARRAY(e->scratch, uint8_t, e->slots.count)};
  for (int stage = 0; stage < e->program->stage_count; stage++) {
    FOR_EACH (op, &e->program->stages[stage]) {
      Timing timing = earliest_timing(&o, op);
      if (op->link && (timing == AFTER_CHAIN || o.waiting[0].count == MAX_CHAIN_OPS)) end_chain(&o);
      timing = op->link ? IN_CHAIN : timing == BEFORE_CHAIN ? BEFORE_CHAIN : AFTER_CHAIN;
      if (op->out != NO_SLOT) o.timings[op->out] = (uint8_t)timing;
      PUSH(e->scratch, timing == BEFORE_CHAIN ? &o.ordered : &o.waiting[timing - IN_CHAIN], *op);
    }
    end_chain(&o);
    e->program->stages[stage] = o.ordered;
    o.ordered = (Stage){0};
  }
}

// Linking

typedef struct {
  Emitter *e;
  int *reads; // by slot: those that the running value does not serve
  VEC(Link) links;
  SlotId running;
} Linker;

static bool is_uniform(const Linker *l, SlotId slot) {
  return slot != NO_SLOT && !slot_at(l->e, slot)->place.step;
}

static void add_link(Linker *l, LinkKind kind, SlotId a, SlotId b) {
  PUSH(l->e->scratch, &l->links, (Link){kind, a, b, is_uniform(l, a), .b_is_uniform = is_uniform(l, b)});
}

// The link that does the op when the running value is its operand `place` and the others follow in order.
static LinkKind link_at(LinkKind kind, int place) {
  if (place == 0) return kind;
  switch (kind) {
  case LINK_ADD:
  case LINK_MULTIPLY:
  case LINK_EQUAL:
  case LINK_ADD_INT32:
  case LINK_MULTIPLY_INT32:
  case LINK_MAXIMUM_INT32:
  case LINK_MINIMUM_INT32:
  case LINK_EQUAL_INT32:
  case LINK_SUM_PRODUCTS:
  case LINK_AND:
  case LINK_OR: return kind;
  case LINK_LESS: return LINK_GREATER;
  case LINK_GREATER: return LINK_LESS;
  case LINK_MAXIMUM: return LINK_MAXIMUM_WITH;
  case LINK_MINIMUM: return LINK_MINIMUM_WITH;
  case LINK_LESS_UINT32: return LINK_GREATER_UINT32;
  case LINK_GREATER_UINT32: return LINK_LESS_UINT32;
  case LINK_LESS_INT32: return LINK_GREATER_INT32;
  case LINK_GREATER_INT32: return LINK_LESS_INT32;
  case LINK_AT_MOST_INT32: return LINK_AT_LEAST_INT32;
  case LINK_AT_LEAST_INT32: return LINK_AT_MOST_INT32;
  case LINK_SUBTRACT: return LINK_SUBTRACT_FROM;
  case LINK_DIVIDE: return LINK_DIVIDE_INTO;
  case LINK_FMA: return place == 1 ? LINK_FMA : LINK_ADD_PRODUCT;
  case LINK_SELECT: return place == 1 ? LINK_KEEP_IF : LINK_KEEP_UNLESS;
  default: return LINK_NONE;
  }
}

// Makes one of the op's operands the running value, and says which.
static int take_operand(Linker *l, const Op *op) {
  for (int place = 0; place < 3; place++)
    if (op->in[place] != NO_SLOT && op->in[place] == l->running && link_at(op->link, place)) {
      l->reads[l->running]--;
      return place;
    }
  l->running = op->in[0];
  add_link(l, LINK_LOAD, op->in[0], NO_SLOT);
  return 0;
}

static void add_store(Linker *l, LinkKind kind, SlotId slot) {
  const Access *aim = slot_at(l->e, slot)->aim;
  PUSH(l->e->scratch, &l->links, (Link){kind, slot, NO_SLOT, .streams = aim && aim->is_streamed});
}

// The running value stays as it is.
static void link_reduction(Linker *l, const Op *op) {
  int place = take_operand(l, op);
  if (op->link == LINK_SUM_SQUARES) l->reads[op->in[1]]--;
  add_link(l, op->link, op->link == LINK_SUM_PRODUCTS ? op->in[!place] : NO_SLOT, op->out);
}

static void link_op(Linker *l, const Op *op) {
  if (slot_at(l->e, op->in[0])->size < 4) {
    add_link(l, op->link, op->in[0], NO_SLOT);
  } else if (slot_at(l->e, op->out)->size < 4) {
    take_operand(l, op);
    add_store(l, op->link, op->out);
    return;
  } else {
    int place = take_operand(l, op);
    add_link(l, link_at(op->link, place), op->in[place == 0 ? 1 : 0], op->in[place == 2 ? 1 : 2]);
  }
  add_store(l, LINK_STORE, op->out);
  l->running = op->out;
}

// Turns what the link stores into a local if only the links up to `end` read it. `busy_until` has, for each
// local, the last link that needs it.
static void make_local(const Linker *l, Link *store, Link *end, const Link *busy_until[MAX_CHAIN_OPS]) {
  SlotId slot = store->a;
  int reads = 0, number = 0;
  for (const Link *link = store + 1; link < end; link++) reads += (link->a == slot) + (link->b == slot);
  if (reads < l->reads[slot]) return;
  while (busy_until[number] > store) number++;
  for (Link *link = store; link < end; link++) {
    if (link->a == slot || link->b == slot) busy_until[number] = link;
    if (link->a == slot) link->a = local_operand(number);
    if (link->b == slot) link->b = local_operand(number);
  }
}

static Op link_chain(Linker *l, const Op *ops) {
  ChainCode *code = NEW(l->e->cx, ChainCode);
  Op chain = {.kind = OP_CHAIN,
              .form = ops->form,
              .out = NO_SLOT,
              .in = NO_OPERANDS,
              .chain = code,
              .prefetches = NEW(l->e->cx, Prefetches)};
  l->running = NO_SLOT;
  l->links.count = 0;
  for (const Op *op = ops; op < ops + ops->links_left; op++) {
    (link_reduces(op->link) ? link_reduction : link_op)(l, op);
    code->reduces |= link_reduces(op->link);
    chain.cost += op->cost;
  }
  Link *links = NEW_ARRAY(l->e->cx, Link, l->links.count);
  code->links = links;
  FOR_EACH (link, &l->links)
    if (link->kind != LINK_STORE || l->reads[link->a]) links[code->link_count++] = *link;
  const Link *busy_until[MAX_CHAIN_OPS];
  for (int i = 0; i < MAX_CHAIN_OPS; i++) busy_until[i] = links;
  for (Link *link = links; link < links + code->link_count; link++)
    if (link->kind == LINK_STORE) make_local(l, link, links + code->link_count, busy_until);
  return chain;
}

void link_chains(Emitter *e) {
  Linker l = {.e = e, .reads = count_reads(e)};
  for (int stage = 0; stage < e->program->stage_count; stage++) {
    Stage *ops = &e->program->stages[stage];
    size_t kept = 0;
    for (size_t i = 0; i < ops->count;) {
      const Op *op = &ops->items[i];
      i += op->link ? (size_t)op->links_left : 1;
      ops->items[kept++] = op->link ? link_chain(&l, op) : *op;
    }
    ops->count = kept;
  }
}

void complete_chains(Emitter *e) {
  const ChainRunner *runner = e->program->chain_runner = ISA_PICK(chain_runner);
  for (int stage = 0; stage < e->program->stage_count; stage++)
    FOR_EACH (op, &e->program->stages[stage]) {
      if (op->kind != OP_CHAIN) continue;
      int lines = 0;
      FOR_EACH (prefetch, op->prefetches) lines += prefetch->count;
      runner->complete(e->cx, op->chain, e->tiling->width, e->tiling->height, lines);
    }
}
