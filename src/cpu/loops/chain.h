// Chains: several loops on 32-bit lanes as one. A chunk of a few vectors goes through all the links while it
// stays in the processor's registers, so most values are never stored, and arithmetic overlaps with memory.
#pragma once

#include "cpu/isa.h"
#include "cpu/loops/lookahead.h"

// What a link does to the running value v, with the lanes of its operands a and b.
typedef enum {
  LINK_NONE,
#define LINK(ID, ...) LINK_##ID,
#include "cpu/loops/links.def"
} LinkKind;

static inline bool link_reduces(LinkKind kind) { return kind >= LINK_SUM; }

// An operand is a slot, or below 0 a local: a value that never leaves the chain, and so needs room for one
// chunk only. Operands that a link does not use are the first local.
typedef struct {
  LinkKind kind;
  int32_t a, b;
  bool a_is_uniform, b_is_uniform; // the same for all lanes of a row
  bool streams; // a store goes past the caches if it lies outside the registers, where it is aligned
} Link;

#define MAX_CHAIN_OPS 32
#define MAX_LINKS (3 * MAX_CHAIN_OPS) // an op may load its operand and store its result
static inline int32_t local_operand(int number) { return -1 - number; }

typedef struct {
  const Link *links;
  int link_count;
  bool reduces;
  int looks; // ahead, for each chunk
  const struct Routine *routine;
} ChainCode;

// One run of it.
typedef struct {
  const ChainCode *code;
  const View *views; // by slot; the registers lie just below them
  const char *registers;
  Lookahead *ahead;
} Chain;

// A smaller tile is faster one loop at a time.
#define MIN_CHAIN_LANES 128

// A shorter row is reduced faster together with others, by a loop.
#define MIN_CHAIN_REDUCTION 512

typedef struct {
  // Sets `looks` and `routine`, for tiles that mostly have this size and this many lines to prefetch.
  void (*complete)(Context *cx, ChainCode *code, int width, int height, int lines);
  void (*run)(const Chain *chain, int width, int height);
} ChainRunner;
ISA_DECLARE(const ChainRunner, chain_runner);
