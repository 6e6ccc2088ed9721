// Chains over chunks of two halves, in each of which the vectors lie side by side. Each link has a piece of
// code for each form of its operands, which is chosen once for the tile and jumps straight to the next.
#include "cpu/loops/link_functions.h"

#define HALF (CHUNK_VECTORS / 2)
#define MAX_LOOKS 16 // for one chunk

SIMD int looks_per_chunk(const Chain *chain, int chunks) {
  int looks = looks_per_turn(chain->ahead, chunks);
  return looks < MAX_LOOKS ? looks : MAX_LOOKS;
}

// What a reducing link has found in the current row.
typedef struct {
  Floats lanes;
  View states;
  bool is_sum;
} Total;

SIMD void end_row(Total *total) {
  join_to_state(total->is_sum, total->states.at, total->lanes);
  total->lanes = reduction_start(total->is_sum);
  total->states.at += total->states.pitch;
}

enum { PLAIN, A_IS_UNIFORM = 1, B_IS_UNIFORM = 2, STREAMED = 1, FORMS = 4 };

// What a chunk is: part of a row, a whole row, or two rows of a strip half as wide.
typedef enum { ALONG_ROW, ROWS, ROW_PAIRS } Walk;

typedef struct {
  Walk walk;
  int64_t x, chunks;
  int rows; // of that many chunks
} Course;

typedef struct {
  char *halves[2];
  int64_t by_chunk, by_row;
} Operand;

typedef struct {
  const void *code;
  Operand a, b;
} BoundLink;

SIMD Operand bind_operand(const Chain *chain, Locals locals, int32_t operand, const Course *course) {
  View view = operand_view(chain, locals, operand);
  char *at = view_at(&view, course->x, 0);
  if (operand < 0) return (Operand){.halves = {at, at + HALF * VECTOR_BYTES}};
  int64_t half = course->walk == ROW_PAIRS ? view.pitch : view.step * HALF * LANES;
  return (Operand){{at, at + half}, course->walk == ROWS ? view.pitch : 2 * half, view.pitch};
}

typedef struct {
  const void *const (*by_kind)[FORMS];
  const void *look, *end;
} Codes;

SIMD bool is_uniform(const Chain *chain, int32_t operand) {
  return operand >= 0 && !chain->views[operand].step;
}

typedef struct {
  BoundLink links[MAX_LINKS + MAX_LOOKS + 1];
  Total totals[MAX_CHAIN_OPS];
  int count, total_count;
} BoundChain;

static void bind_links(const Chain *chain, Locals locals, Codes codes, int looks, const Course *course,
                       BoundChain *whole) {
  BoundLink *bound = whole->links;
  int count = 0, due = 0;
  whole->total_count = 0;
  for (const Link *link = chain->links; link < chain->links + chain->link_count; link++) {
    for (due += looks; due > 0; due -= chain->link_count) bound[count++] = (BoundLink){.code = codes.look};
    Operand a = bind_operand(chain, locals, link->a, course),
            b = bind_operand(chain, locals, link->b, course);
    int form = link->streams
                   ? is_streamed(chain, link, a.halves[0]) * STREAMED
                   : is_uniform(chain, link->a) * A_IS_UNIFORM + is_uniform(chain, link->b) * B_IS_UNIFORM;
    if (link_reduces(link->kind)) {
      bool is_sum = link->kind != LINK_ROW_MAXIMUM;
      Total *total = &whole->totals[whole->total_count++];
      *total = (Total){reduction_start(is_sum), chain->views[link->b], is_sum};
      b = (Operand){.halves = {(char *)&total->lanes}};
    }
    bound[count++] = (BoundLink){codes.by_kind[link->kind][form], a, b};
  }
  bound[count].code = codes.end;
  whole->count = count;
}

#define OPERAND(which)                                                                                       \
  which[] = {link->which.halves[0] + chunk * link->which.by_chunk,                                           \
             link->which.halves[1] + chunk * link->which.by_chunk}
#define VECTOR(which, stride) (which[i / HALF] + i % HALF * (stride))
#define NEXT_LINK goto *(++link)->code;
#define CODE(label, a_stride, b_stride, expression)                                                          \
  label : {                                                                                                  \
    UNUSED const char *OPERAND(a), *OPERAND(b);                                                              \
    EACH_VECTOR {                                                                                            \
      UNUSED Floats A = load_floats(VECTOR(a, a_stride)), B = load_floats(VECTOR(b, b_stride));              \
      v[i] = (Floats)(expression);                                                                           \
    }                                                                                                        \
    NEXT_LINK                                                                                                \
  }
#define REDUCE_CODE(label, a_stride, term, is_sum)                                                           \
  label : {                                                                                                  \
    UNUSED const char *OPERAND(a);                                                                           \
    Floats halves[2];                                                                                        \
    EACH_VECTOR {                                                                                            \
      UNUSED Floats A = load_floats(VECTOR(a, a_stride));                                                    \
      halves[i % 2] = i < 2 ? (term) : joined(is_sum, halves[i % 2], term);                                  \
    }                                                                                                        \
    *(Floats *)link->b.halves[0] =                                                                           \
        joined(is_sum, *(Floats *)link->b.halves[0], joined(is_sum, halves[0], halves[1]));                  \
    NEXT_LINK                                                                                                \
  }
#define STORE_CODE(label, size, put, pair)                                                                   \
  label : {                                                                                                  \
    char *OPERAND(a);                                                                                        \
    EACH_VECTOR if (size == 4 || i % 2 == 0) put(VECTOR(a, LANES *(size)), pair(v[i], v[i | 1]));            \
    NEXT_LINK                                                                                                \
  }

static void run_chunks(const Chain *chain, Locals locals, int looks, Course course) {
  static const void *const by_kind[][FORMS] = {
#define UNARY(ID, ...) [LINK_##ID] = {&&ID, &&ID, &&ID, &&ID},
#define WIDENING UNARY
#define FUNCTION UNARY
#define BINARY(ID, ...) [LINK_##ID] = {&&ID, &&ID##_A, &&ID, &&ID##_A},
#define REDUCING BINARY
#define TERNARY(ID, ...) [LINK_##ID] = {&&ID, &&ID##_A, &&ID##_B, &&ID##_AB},
#define STORING(ID, ...) [LINK_##ID] = {&&ID, &&ID##_STREAMED},
#include "cpu/loops/links.def"
  };
  BoundChain bound;
  bind_links(chain, locals, (Codes){by_kind, &&look, &&end}, looks, &course, &bound);
  Lookahead *ahead = chain->ahead;
  const BoundLink *link = bound.links;
  int64_t chunk = 0;
  Floats v[CHUNK_VECTORS];
  EACH_VECTOR v[i] = splat(0);
  goto * link->code;

#define WIDENING(ID, size, load) CODE(ID, 0, 0, load(VECTOR(a, LANES *(size))))
#define FUNCTION(ID, each)                                                                                   \
  ID:                                                                                                        \
  EACH_GROUP(each);                                                                                          \
  NEXT_LINK
#define UNARY(ID, expression) CODE(ID, 0, 0, expression)
#define BINARY(ID, expression) CODE(ID, VECTOR_BYTES, 0, expression) CODE(ID##_A, 0, 0, expression)
#define TERNARY(ID, expression)                                                                              \
  CODE(ID, VECTOR_BYTES, VECTOR_BYTES, expression)                                                           \
  CODE(ID##_A, 0, VECTOR_BYTES, expression)                                                                  \
  CODE(ID##_B, VECTOR_BYTES, 0, expression)                                                                  \
  CODE(ID##_AB, 0, 0, expression)
#define REDUCING(ID, term, is_sum)                                                                           \
  REDUCE_CODE(ID, VECTOR_BYTES, term, is_sum) REDUCE_CODE(ID##_A, 0, term, is_sum)
#define STORING(ID, size, store, pair)                                                                       \
  STORE_CODE(ID, size, store_floats, pair)                                                                   \
  STORE_CODE(ID##_STREAMED, size, stream_floats, pair)
#include "cpu/loops/links.def"

look:
  look_ahead(ahead);
  NEXT_LINK
end:
  link = bound.links;
  if (++chunk < course.chunks) goto * link->code;
  for (int i = 0; i < bound.total_count; i++) end_row(&bound.totals[i]);
  if (!--course.rows) return;
  chunk = 0;
  for (BoundLink *each = bound.links; each < bound.links + bound.count; each++)
    for (int half = 0; half < 2; half++) {
      each->a.halves[half] += each->a.by_row;
      each->b.halves[half] += each->b.by_row;
    }
  goto * link->code;
}

void ISA_NAME(chain_loop)(const Chain *chain, int width, int height) {
  Locals locals;
  int vectors = (width + LANES - 1) / LANES;
  int looks = looks_per_chunk(chain, (vectors * height + CHUNK_VECTORS - 1) / CHUNK_VECTORS);
  // A reduction must not meet the lanes past the end of the row in a whole chunk.
  int chunks_in_row = chain->reduces ? width / CHUNK_LANES : vectors / CHUNK_VECTORS;
  Strip strip = {.x = chunks_in_row * CHUNK_LANES, .row_lanes = width};
  if (chunks_in_row == 1 && !chain->reduces)
    run_chunks(chain, locals, looks, (Course){ROWS, 0, height, 1});
  else if (chunks_in_row)
    run_chunks(chain, locals, looks, (Course){ALONG_ROW, 0, chunks_in_row, height});
  for (strip.width_bits = CHUNK_BITS; strip.width_bits >= 0; strip.width_bits--) {
    if (!((vectors - chunks_in_row * CHUNK_VECTORS) >> strip.width_bits & 1)) continue;
    strip.height_bits = CHUNK_BITS - strip.width_bits;
    for (strip.y = 0; strip.y < height; strip.height_bits--) {
      int chunks = (height - (int)strip.y) >> strip.height_bits;
      if (chunks && 1 << strip.width_bits == HALF && strip.height_bits == 1 && !chain->reduces)
        run_chunks(chain, locals, looks, (Course){ROW_PAIRS, strip.x, chunks, 1});
      else if (chunks)
        ISA_NAME(run_strip)(chain, locals, looks, strip, chunks);
      strip.y += chunks << strip.height_bits;
    }
    strip.x += LANES << strip.width_bits;
  }
}
