#include "cpu/dots/words.h"

// The lines as they lie: rows of words that run along the depth, or else across the lines.
typedef struct {
  DType dtype;
  bool is_across;
} Form;

SIMD int terms_of(Form f) { return f.dtype == DT_INT8 ? 4 : 2; }
SIMD int64_t size_of(Form f) { return f.dtype == DT_INT8 ? 1 : f.dtype == DT_BFLOAT16 ? 2 : 4; }

// The address of `wanted` bytes, of which only `bytes` are taken from `at`.
SIMD const char *padded(const char *at, int64_t bytes, int64_t wanted, char *spare) {
  if (bytes >= wanted) return at;
  memset(spare, 0, (size_t)wanted);
  return bytes > 0 ? memcpy(spare, at, (size_t)bytes) : spare;
}

SIMD Words join_neighbours(Form f, const char *at) {
  if (f.dtype != DT_FLOAT32) return LOAD_VECTOR(Words, at);
  Floats a = (Floats)round_to_bfloat16(load_floats(at)),
         b = (Floats)round_to_bfloat16(load_floats(at + VECTOR_BYTES));
  return (Words)permute_pair(a, b, 2 * lane_numbers()) >> 16 |
         ((Words)permute_pair(a, b, 2 * lane_numbers() + 1) & 0xffff0000);
}

SIMD Words load_terms(Form f, const char *at) {
  return f.dtype == DT_INT8       ? load_bytes(at)
         : f.dtype == DT_BFLOAT16 ? load_halves(at)
                                  : round_to_bfloat16(load_floats(at)) >> 16;
}

// A vector of a row, from its word x on. With `is_whole`, all its terms exist.
SIMD Floats load_words(Form f, bool is_whole, const Lines *l, int64_t row, int64_t x) {
  char spare[2 * VECTOR_BYTES];
  int64_t size = size_of(f), terms = terms_of(f), wanted = LANES * size * (f.is_across ? 1 : terms);
  if (!f.is_across) {
    const char *at = l->at + (row * l->line_stride + x * terms) * size;
    int64_t bytes = is_whole ? wanted : row < l->count ? (l->depth - x * terms) * size : 0;
    return (Floats)join_neighbours(f, padded(at, bytes, wanted, spare));
  }
  Words words = {0};
  FOR_UNROLLED (int term = 0; term < terms; term++) {
    int64_t k = row * terms + term, bytes = is_whole ? wanted : k < l->depth ? (l->count - x) * size : 0;
    const char *at = l->at + (k * l->depth_stride + x) * size;
    prefetch(at + WORD_UNIT * terms * l->depth_stride * size);
    words |= load_terms(f, padded(at, bytes, wanted, spare)) << (term * 32 / terms);
  }
  return (Floats)words;
}

// The rows and words of the copy, and how many of each have all their terms.
typedef struct {
  int64_t rows, words, whole_rows, whole_words;
} Extents;

SIMD Extents extents_of(Form f, const Lines *l) {
  int64_t words = round_up(ceil_div(l->depth, terms_of(f)), WORD_UNIT), lines = round_up(l->count, WORD_UNIT);
  return f.is_across ? (Extents){words, lines, l->depth / terms_of(f), l->count}
                     : (Extents){lines, words, l->count, l->depth / terms_of(f)};
}

SIMD void copy_words(Form f, Lines l, float *to, int64_t pitch) {
  Extents e = extents_of(f, &l);
  for (int64_t row = 0; row < (f.is_across ? e.rows : l.count); row++, to += pitch) {
    int64_t x = 0;
    for (; row < e.whole_rows && x + LANES <= e.whole_words; x += LANES)
      store_floats(to + x, load_words(f, true, &l, row, x));
    for (; x < e.words; x += LANES) store_floats(to + x, load_words(f, false, &l, row, x));
  }
}

SIMD void transpose_words(Form f, Lines l, float *to, int64_t pitch) {
  Extents e = extents_of(f, &l);
  for (int64_t row = 0; row < e.rows; row += LANES)
    for (int64_t x = 0; x < e.words; x += LANES) {
      Floats square[LANES], edge[LANES];
      if (row + LANES <= e.whole_rows && x + LANES <= e.whole_words) {
        FOR_UNROLLED (int i = 0; i < LANES; i++) square[i] = load_words(f, true, &l, row + i, x);
      } else {
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES; i++) edge[i] =
            load_words(f, false, &l, row + i, x);
        FOR_UNROLLED (int i = 0; i < LANES; i++) square[i] = edge[i];
      }
      transpose_square(square);
      FOR_UNROLLED (int i = 0; i < LANES; i++) store_floats(to + (x + i) * pitch + row, square[i]);
    }
}

SIMD void pack_form(Form f, bool to_across, const Lines *lines, float *to, int64_t pitch) {
  if (f.is_across == to_across)
    copy_words(f, *lines, to, pitch);
  else
    transpose_words(f, *lines, to, pitch);
}

SIMD void pack_type(DType dtype, bool to_across, const Lines *lines, float *to, int64_t pitch) {
  if (lines->depth_stride == 1)
    pack_form((Form){dtype, false}, to_across, lines, to, pitch);
  else
    pack_form((Form){dtype, true}, to_across, lines, to, pitch);
}

static void pack_words(bool to_across, const Lines *lines, float *to, int64_t pitch) {
  if (lines->dtype == DT_INT8)
    pack_type(DT_INT8, to_across, lines, to, pitch);
  else if (lines->dtype == DT_BFLOAT16)
    pack_type(DT_BFLOAT16, to_across, lines, to, pitch);
  else
    pack_type(DT_FLOAT32, to_across, lines, to, pitch);
}

void pack_words_across(const Lines *lines, float *to, int64_t pitch) { pack_words(true, lines, to, pitch); }
void pack_words_along(const Lines *lines, float *to, int64_t pitch) { pack_words(false, lines, to, pitch); }
