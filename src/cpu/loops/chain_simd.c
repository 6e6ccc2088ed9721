// Chains over chunks of two halves, in each of which the vectors lie side by side. Each link has a piece of
// code for each form of its operands, and the pieces of a chain jump straight to one another.
#include "base/numbers.h"
#include "cpu/loops/link_functions.h"

#define HALF (CHUNK_VECTORS / 2)
#define MAX_LOOKS 16
#define MAX_OPERANDS (2 * MAX_LINKS)

enum { A_IS_UNIFORM = 1, B_IS_UNIFORM = 2, STREAMED = 1, FORMS = 4 };

typedef struct {
  const void *const (*by_kind)[FORMS];
  const void *look, *end;
} Pieces;

// Where the two halves of the current chunk lie in an operand.
typedef char *Place[2];

typedef struct {
  const void *code;
  int32_t a, b; // bytes into the table of places
} Instruction;

// The places are in this order, so that those that move come first.
typedef enum { DENSE, UNIFORM, SUM, MAXIMUM, LOCAL, ROLES } Role;

typedef struct Routine {
  const Instruction *instructions;
  const int32_t *operands; // by place
  int ends[ROLES];
} Routine;

// What a chunk is: part of a row, a whole row, or two rows of a strip half as wide.
typedef enum { ALONG_ROW, ROWS, ROW_PAIRS } Walk;

typedef struct {
  Walk walk;
  int64_t x, chunks;
  int rows; // of that many chunks
} Course;

typedef struct {
  Place places[MAX_OPERANDS];
  int64_t by_chunk[MAX_OPERANDS];
  Floats totals[MAX_CHAIN_OPS]; // of the current row, for each reducing link
} Cursor;

SIMD void start_row(Cursor *cursor, const Chain *chain, const Course *course, int y) {
  const Routine *routine = chain->code->routine;
  for (int i = 0; i < routine->ends[UNIFORM]; i++) {
    const View *view = &chain->views[routine->operands[i]];
    int64_t half = course->walk == ROW_PAIRS ? view->pitch : view->step * HALF * LANES;
    cursor->places[i][0] = view_at(view, course->x, y);
    cursor->places[i][1] = cursor->places[i][0] + half;
    cursor->by_chunk[i] = course->walk == ROWS ? view->pitch : 2 * half;
  }
  for (int i = routine->ends[UNIFORM]; i < routine->ends[MAXIMUM]; i++) {
    Floats *total = &cursor->totals[i - routine->ends[UNIFORM]];
    *total = identity(i < routine->ends[SUM] ? FOLD_SUM : FOLD_MAX);
    cursor->places[i][0] = (char *)total;
  }
}

SIMD void end_row(const Cursor *cursor, const Chain *chain, int y) {
  const Routine *routine = chain->code->routine;
  for (int i = routine->ends[UNIFORM]; i < routine->ends[MAXIMUM]; i++) {
    Fold fold = i < routine->ends[SUM] ? FOLD_SUM : FOLD_MAX;
    update_state(fold, view_at(&chain->views[routine->operands[i]], 0, y), 0,
                 join_lanes(fold, cursor->totals[i - routine->ends[UNIFORM]]));
  }
}

#define PLACE(which) (*(Place *)((char *)cursor.places + step->which))
#define OPERAND(which) which[] = {PLACE(which)[0], PLACE(which)[1]}
#define VECTOR(which, stride) (which[i / HALF] + i % HALF * (stride))
#define NEXT_LINK goto *(++step)->code;
#define CODE(label, a_stride, b_stride, expression)                                                          \
  label : {                                                                                                  \
    UNUSED const char *OPERAND(a), *OPERAND(b);                                                              \
    EACH_VECTOR {                                                                                            \
      UNUSED Floats A = load_floats(VECTOR(a, a_stride)), B = load_floats(VECTOR(b, b_stride));              \
      v[i] = (Floats)(expression);                                                                           \
    }                                                                                                        \
    NEXT_LINK                                                                                                \
  }
#define REDUCE_CODE(label, a_stride, term, fold)                                                             \
  label : {                                                                                                  \
    UNUSED const char *OPERAND(a);                                                                           \
    Floats halves[2];                                                                                        \
    EACH_VECTOR {                                                                                            \
      UNUSED Floats A = load_floats(VECTOR(a, a_stride));                                                    \
      halves[i % 2] = i < 2 ? (term) : join(fold, halves[i % 2], term);                                      \
    }                                                                                                        \
    *(Floats *)PLACE(b)[0] = join(fold, *(Floats *)PLACE(b)[0], join(fold, halves[0], halves[1]));           \
    NEXT_LINK                                                                                                \
  }
#define STORE_CODE(size, put, pair, store)                                                                   \
  {                                                                                                          \
    char *OPERAND(a);                                                                                        \
    EACH_VECTOR {                                                                                            \
      if (size == 1) store(VECTOR(a, LANES), v[i]);                                                          \
      if (size == 4 || (size == 2 && i % 2 == 0)) put(VECTOR(a, LANES *(size)), pair(v[i], v[i | 1]));       \
    }                                                                                                        \
    NEXT_LINK                                                                                                \
  }

// Labels cannot be named outside their function, so with no chain it only tells where its pieces are.
static Pieces run_chunks(const Chain *chain, Locals locals, Course course) {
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
  static const Pieces pieces = {by_kind, &&look, &&end};
  if (!chain) return pieces;
  const Routine *routine = chain->code->routine;
  const Instruction *first_step = routine->instructions, *step = first_step;
  Lookahead *ahead = chain->ahead;
  Cursor cursor;
  for (int i = routine->ends[MAXIMUM]; i < routine->ends[LOCAL]; i++)
    for (int half = 0; half < 2; half++)
      cursor.places[i][half] = (char *)&locals[local_operand(routine->operands[i])][half * HALF];
  int y = 0, moving = routine->ends[course.walk == ALONG_ROW ? DENSE : UNIFORM];
  int64_t chunks_left = course.chunks;
  start_row(&cursor, chain, &course, y);
  Floats v[CHUNK_VECTORS];
  EACH_VECTOR v[i] = splat(0);
  goto * step->code;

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
#define REDUCING(ID, term, fold) REDUCE_CODE(ID, VECTOR_BYTES, term, fold) REDUCE_CODE(ID##_A, 0, term, fold)
#define STORING(ID, size, store, pair)                                                                       \
  ID:                                                                                                        \
  STORE_CODE(size, store_floats, pair, store)                                                                \
  ID##_STREAMED : if (!is_outside_registers(chain, PLACE(a)[0])) goto ID;                                    \
  STORE_CODE(size, stream_floats, pair, store)
#include "cpu/loops/links.def"

look:
  look_ahead(ahead);
  NEXT_LINK
end:
  step = first_step;
  if (--chunks_left) {
    for (int i = 0; i < moving; i++) {
      cursor.places[i][0] += cursor.by_chunk[i];
      cursor.places[i][1] += cursor.by_chunk[i];
      __asm__(""); // too few turns to be worth vectorising
    }
    goto * step->code;
  }
  end_row(&cursor, chain, y);
  if (++y == course.rows) return pieces;
  chunks_left = course.chunks;
  start_row(&cursor, chain, &course, y);
  goto * step->code;
}

static void run(const Chain *chain, int width, int height) {
  Locals locals;
  int vectors = (width + LANES - 1) / LANES;
  bool reduces = chain->code->reduces;
  // A reduction must not meet the lanes past the end of the row in a whole chunk.
  int chunks_in_row = reduces ? width / CHUNK_LANES : vectors / CHUNK_VECTORS;
  Strip strip = {.x = chunks_in_row * CHUNK_LANES, .row_lanes = width};
  if (chunks_in_row == 1 && !reduces)
    run_chunks(chain, locals, (Course){ROWS, 0, height, 1});
  else if (chunks_in_row)
    run_chunks(chain, locals, (Course){ALONG_ROW, 0, chunks_in_row, height});
  for (strip.width_bits = CHUNK_BITS; strip.width_bits >= 0; strip.width_bits--) {
    if (!((vectors - chunks_in_row * CHUNK_VECTORS) >> strip.width_bits & 1)) continue;
    strip.height_bits = CHUNK_BITS - strip.width_bits;
    for (strip.y = 0; strip.y < height && strip.height_bits >= 0; strip.height_bits--) {
      int chunks = (height - (int)strip.y) >> strip.height_bits;
      if (chunks && 1 << strip.width_bits == HALF && strip.height_bits == 1 && !reduces)
        run_chunks(chain, locals, (Course){ROW_PAIRS, strip.x, chunks, 1});
      else if (chunks)
        ISA_NAME(run_strip)(chain, locals, strip, chunks);
      strip.y += chunks << strip.height_bits;
    }
    strip.x += LANES << strip.width_bits;
  }
}

static Role role_of(const Link *link, bool is_b) {
  if (is_b && link_reduces(link->kind)) return link->kind == LINK_ROW_MAXIMUM ? MAXIMUM : SUM;
  if ((is_b ? link->b : link->a) < 0) return LOCAL;
  return (is_b ? link->b_is_uniform : link->a_is_uniform) ? UNIFORM : DENSE;
}

static int place_of(const int32_t *operands, int count, int32_t operand) {
  int place = 0;
  while (place < count && operands[place] != operand) place++;
  return place;
}

static void list_operands(Context *cx, const ChainCode *code, Routine *routine) {
  int32_t *operands = NEW_ARRAY(cx, int32_t, 2 * code->link_count);
  int count = 0;
  for (Role role = 0; role < ROLES; role++) {
    for (int i = 0; i < 2 * code->link_count; i++) {
      const Link *link = &code->links[i / 2];
      int32_t operand = i % 2 ? link->b : link->a;
      if (role_of(link, i % 2) == role && place_of(operands, count, operand) == count)
        operands[count++] = operand;
    }
    routine->ends[role] = count;
  }
  routine->operands = operands;
}

static void complete(Context *cx, ChainCode *code, int width, int height, int lines) {
  int chunks = (int)ceil_div(ceil_div(width, LANES) * height, CHUNK_VECTORS);
  code->looks = (int)min64(looks_per_turn(lines, chunks), MAX_LOOKS);
  Routine *routine = NEW(cx, Routine);
  list_operands(cx, code, routine);
  Pieces pieces = run_chunks(NULL, NULL, (Course){0});
  Instruction *next = NEW_ARRAY(cx, Instruction, code->link_count + code->looks + 1);
  routine->instructions = next;
  int due = 0, places = routine->ends[LOCAL];
  for (const Link *link = code->links; link < code->links + code->link_count; link++) {
    for (due += code->looks; due > 0; due -= code->link_count) (next++)->code = pieces.look;
    int form =
        link->streams ? STREAMED : link->a_is_uniform * A_IS_UNIFORM + link->b_is_uniform * B_IS_UNIFORM;
    *next++ = (Instruction){pieces.by_kind[link->kind][form],
                            place_of(routine->operands, places, link->a) * (int32_t)sizeof(Place),
                            place_of(routine->operands, places, link->b) * (int32_t)sizeof(Place)};
  }
  next->code = pieces.end;
  code->routine = routine;
}

const ChainRunner ISA_NAME(chain_runner) = {complete, run};
