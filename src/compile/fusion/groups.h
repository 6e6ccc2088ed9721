// What fusion decides: which values are stored, and the groups of primitives that become steps.
//
// Fusion walks the graph from its outputs. A group starts from a value that must be stored, and each
// primitive it takes in leaves a use of its operands, at an index in the group's position. By the time a node
// is reached all its uses are known. Then either every group that uses it computes it, or it is stored: one
// group, its owner, computes and writes it, and the others load it.
#pragma once

#include "compile/compile.h"
#include "compile/fusion/access.h"

#define SECTOR_BYTES 32 // the least that is read from memory at once

typedef struct Group Group;
typedef VEC(Group *) GroupList;

typedef struct Storage {
  BufferId id; // its place in Fusion.storages
  const Node *node;
  GroupList readers, writers;
  struct Storage *moved_to; // another storage, whose bytes it takes over
  Group *fill;              // the writer that only copies another storage, or NULL
  bool is_output;
} Storage;

typedef struct Use {
  Group *group;
  const Index *index;
  bool in_sweep;   // its value goes on to vary along the group's rows
  bool is_guarded; // it lies under the condition of a pad or a concatenation
  bool is_handled;
  struct Use *next; // of the same node
} Use;

// Element `from` of `value` goes to element `to` of the storage. `from` is a permutation.
typedef struct {
  Storage *storage;
  const Node *value;
  const Index *from, *to;
} Store;

struct Group {
  int id;
  Group *merged_into;
  GroupList producers; // the groups that must run first
  bool is_invariant;   // with feedback: no step changes what it computes
  uint32_t last_node;  // the latest node that it stores, which orders the steps
  uint32_t mark;       // for searches
  const char *boundary;

  const Node *call;
  Layout *operands; // whose buffers are storage ids
  int operand_count;
  // The contractions that it finishes, of which `call` is the first. Its position is then their own.
  const Node *cores[MAX_CORES];
  int core_count;

  int64_t size;       // of the position
  const Index *inner; // the position in a row, or NULL
  int64_t row_length;
  bool may_resweep; // its rows are not split, so what a reduction finds can return to them
  bool resweeps;    // and does
  bool has_scan;
  int sweeps; // reductions and scans
  VEC(Store) stores;
  VEC(Use *) uses;
  int instructions, arguments; // against the limits of a kernel; arguments counts open uses too
  Storage *copy_of;            // it only copies this, for an update that might work in place instead
  Group *update;               // that update
  const Node *updated;         // the array that it writes part of, or NULL
  const Node *stored_first[2]; // operands of that update, which it must load rather than compute
  VEC(const Node *) held;      // large arrays that it needs only small values from
};

// The work of computing one element from stored values.
typedef struct {
  float operations, bytes;
  int64_t row_length; // of the reduction that it follows elementwise, or 0
  int view_depth;
  int height;          // the most elementwise nodes on a fusable chain that ends in it
  const Node *product; // the contraction that it follows by scaling and adding alone, or NULL
  // Of the arrays that it is computed from, inputs apart: the largest that must be stored, and the largest if
  // shared values are too. Either may be NULL.
  const Node *largest_stored, *largest_shared;
  bool has_function; // some primitive in it is far dearer than an addition
} Estimate;

typedef struct {
  Use *uses;
  Storage *storage;
  Group *owner;
  const char *must_store; // why, or NULL
  Estimate estimate;
  uint32_t consumers;
  bool is_loaded;   // groups other than its owner load it; a stored view is still seen through
  bool is_unrolled; // a reduction made of scalar ops
  bool is_link;     // of a long chain, as a loop's state is
  bool is_variant;  // with feedback: it depends on the state
  // How it is computed, the same wherever that happens:
  bool stays_wide;    // a 16-bit float that is not rounded
  bool is_contracted; // a product that is part of an FMA
  Accuracy accuracy;
  uint32_t fault;
} NodeFacts;

typedef struct {
  Context *cx;
  Context *scratch; // for the kernel being lowered
  const Graph *graph;
  Device *device;
  CompileOptions options;
  Indexes indexes;
  NodeFacts *facts; // by node id
  GroupList groups;
  VEC(Storage *) storages;
  Storage **outputs;  // by place in Graph.outputs
  Storage **feeds;    // likewise: the state input that an output goes back to, or NULL
  VEC(Use *) current; // the uses of the node being placed, by group
  uint32_t mark;
} Fusion;

Fusion *fuse(Context *cx, const Graph *graph, Device *device, CompileOptions options);

static inline NodeFacts *facts_of(const Fusion *f, const Node *node) { return &f->facts[node->id]; }
static inline const Index *whole_index(Fusion *f, int64_t size) { return index_digit(&f->indexes, 1, size); }

// groups.c
Group *group_new(Fusion *f, const Node *node, const char *boundary);
// A kernel that stores every element of `value` at `to`, an index in value's own position.
Group *group_storing(Fusion *f, Storage *storage, const Node *value, const Index *to, const char *boundary);
void group_add_store(Fusion *f, Group *group, Store store);
void group_add_use(Fusion *f, const Node *node, Use use);
Group *group_resolve(Group *group);
// Whether a marked group may have to run before `group`. A long search answers yes.
bool group_follows_marked(Fusion *f, Group *group);
// The same for one group.
bool group_follows(Fusion *f, Group *group, Group *other);
Storage *storage_new(Fusion *f, const Node *node);
// The storage that holds `node` row-major, which will be filled for this reason if for no other.
Storage *storage_require(Fusion *f, const Node *node, const char *why);
void storage_add_reader(Fusion *f, Storage *storage, Group *reader);
// Once a storage's writers are known, its readers wait for them.
void storage_connect(Fusion *f, Storage *storage);
Storage *storage_resolve(Storage *storage);

// estimates.c
void estimate_nodes(Fusion *f);
bool is_widening_cast(const Node *node);
// Whether the pieces of a concatenation should each be written into place.
bool worth_assembling(const Fusion *f, const Node *node);
// Whether computing the node at all its current uses beats storing it, in an owner or a kernel of its own.
bool worth_recomputing(Fusion *f, const Node *node, bool has_owner);

// small_operands.c
bool worth_laying_out(Fusion *f, const Node *view);

// held.c
// Whether computing the node at this use would keep too many large arrays alive until its group runs.
bool holds_too_much(const Fusion *f, const Use *use, const Node *node);
void note_held(Fusion *f, const Use *use, const Node *node);
bool make_too_much_together(const Group *a, const Group *b);

// rows.c
// Gives a group without rows the ones that would make this use a value per row, if a reduction wants them.
void rows_anticipate(Fusion *f, const Use *use, const Node *node);
bool rows_admit(Fusion *f, const Use *use, const Node *sweep);
void rows_take(Fusion *f, const Use *use, const Node *sweep);
bool rows_prefer_unrolled(Fusion *f, const Node *reduce);
// Whether the use sees each element of the node exactly once, over all positions or over the rows.
bool use_covers(const Use *use, const Node *node);
// How many times its group would compute the node for this use.
double use_evaluations(Fusion *f, const Use *use, const Node *node, bool sweeps);

// siblings.c
void merge_siblings(Fusion *f, const Node *node);
// Whether the group's indices stay as simple when `position`, an index in another position, is put for its
// own.
bool group_can_move(Fusion *f, const Group *group, const Index *position);
void group_move(Fusion *f, Group *group, const Index *position);

// epilogues.c
// Why the use's group cannot be the epilogue of `contraction`, which it would use at the same index; or NULL.
const char *epilogue_obstacle(Fusion *f, const Use *use, const Node *contraction);
void epilogue_attach(Fusion *f, Use *use, const Node *contraction);

// place.c
void place_fusable(Fusion *f, const Node *node);
void load_at_uses(Fusion *f, Storage *storage, const Group *except);
// The node's distinct uses, into Fusion.current.
void collect_uses(Fusion *f, const Node *node);
bool groups_fit_together(const Fusion *f, const Group *a, const Group *b);

// writers.c
// The array that a call would read for this operand, and where in it. The layout has no buffer.
const Node *operand_source(Fusion *f, const Node *call, int which, Layout *layout);
// The same, stored and read by the group.
Layout operand_layout(Fusion *f, Group *group, const Node *call, int which);
// The storage of a node that is always stored, which all its current uses then load.
Storage *stored_for_uses(Fusion *f, const Node *node);
void place_call(Fusion *f, const Node *node);
void place_assembled(Fusion *f, const Node *node);

// updates.c
void place_update(Fusion *f, const Node *node);

// precision.c
void decide_precision(Fusion *f);

// Whether its kernel only computes a scatter's operands.
static inline bool is_loader(const Group *group) { return group->call && group->call->prim == PRIM_SCATTER; }

// Whether a kernel can compute it from operands that it computes too.
static inline bool is_fusable(const Node *node) {
  PrimKind kind = node_kind(node);
  return kind == KIND_MAP || kind == KIND_VIEW || kind == KIND_PICK || kind == KIND_SWEEP;
}

static inline bool is_sweep(const Fusion *f, const Node *node) {
  return node_kind(node) == KIND_SWEEP && !facts_of(f, node)->is_unrolled;
}
