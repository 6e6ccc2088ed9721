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
  bool streams; // a store goes past the caches if it lies outside the registers, where it is aligned
} Link;

#define MAX_CHAIN_OPS 32
#define MAX_LINKS (3 * MAX_CHAIN_OPS) // an op may load its operand and store its result
static inline int32_t local_operand(int number) { return -1 - number; }

typedef struct {
  const Link *links;
  int link_count;
  bool reduces;
  const View *views; // by slot; the registers lie just below them
  const char *registers;
  Lookahead *ahead; // spread evenly over the chain's time
} Chain;

// A smaller tile is faster one loop at a time.
#define MIN_CHAIN_LANES 128

// A shorter row is reduced faster together with others, by a loop.
#define MIN_CHAIN_REDUCTION 512

typedef void ChainLoop(const Chain *chain, int width, int height);
ISA_DECLARE(ChainLoop, chain_loop);
