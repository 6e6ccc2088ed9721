// Building a tile program.
#pragma once

#include "cpu/tile/program.h"

typedef struct {
  Register place;
  Form form;
  int size;         // of a lane
  int stage;        // that computes it
  bool is_computed; // by a loop that can write anywhere
  bool is_held;     // it has a register for every tile of the row
  int placed_stage; // the last that pointed it at the current tile's
  SlotId spread;    // its copy in blocks of equal lanes, or NO_SLOT
  Access *aim;      // a store that it might be computed straight into
} Slot;

typedef struct {
  Context *cx;      // for what the program keeps
  Context *scratch; // for all else, the stages too until they are complete
  const Kernel *kernel;
  TileProgram *program;
  const Tiling *tiling;
  Traffic traffic;
  VEC(Slot) slots;
  SlotId *values; // by instruction
  int stage;      // where ops go
} Emitter;

static inline Slot *slot_at(Emitter *e, SlotId id) { return &e->slots.items[id]; }
static inline Form whole_form(const Emitter *e) {
  return form_of(e->tiling, axes_below(e->kernel->axis_count));
}
#define NO_OPERANDS                                                                                          \
  { NO_SLOT, NO_SLOT, NO_SLOT }

// emit.c
SlotId new_slot(Emitter *e, Form form, int size);
void append_op(Emitter *e, Op op);
// Gives the loop just added its cost, and lets it join a chain as `link` unless that is LINK_NONE.
void describe_loop(Emitter *e, int cycles, LinkKind link);
// The slot of an instruction's value.
SlotId value_slot(Emitter *e, ValueId value);
// The slot as an operand of a loop of this form.
SlotId as_operand(Emitter *e, SlotId slot, Form form);
// A new slot with lanes of `size`, in the least form that has all the operands'.
SlotId emit_loop(Emitter *e, Loop *loop, int size, SlotId a, SlotId b, SlotId c);
SlotId emit_constant(Emitter *e, int size, uint64_t bits);

// The op's result and all that it reads.
#define MAX_OP_SLOTS (MAX_INSTR_READS + 4)
int op_slots(const Op *op, SlotId slots[MAX_OP_SLOTS]);
// By slot.
int *count_reads(Emitter *e);

// emit_access.c. A load gives the elements as they are stored.
SlotId emit_index(Emitter *e, const Affine *index);
SlotId emit_inside(Emitter *e, const Instr *instr);
SlotId emit_tile_load(Emitter *e, const Instr *load);
void emit_tile_store(Emitter *e, const Instr *store, SlotId packed);

// The passes that complete the program, in this order.
void insert_pointing_ops(Emitter *e);
void order_chains(Emitter *e);
void assign_registers(Emitter *e);
void link_chains(Emitter *e);
void insert_prefetches(Emitter *e);
void complete_chains(Emitter *e);

// How a chain does a loop's work, or LINK_NONE.
LinkKind map_link(Prim prim, DType type);
LinkKind cast_link(DType from, DType to);
typedef struct {
  LinkKind widen, pack, narrow;
} StoredLinks;
extern const StoredLinks stored_links[DT_COUNT];
