// Copies between any two views: rows, short strides, interleaved rows and transposition.
#include "base/numbers.h"
#include "cpu/loops/lanes.h"
#include "cpu/simd.h"

// A narrow element takes a whole lane.
SIMD Floats load_sized(int size, const char *at) {
  return size == 4 ? load_floats(at) : (Floats)(size == 2 ? load_halves(at) : load_bytes(at));
}

SIMD void store_sized(int size, char *at, Floats x) {
  if (size == 4) store_floats(at, x);
  if (size == 2) store_halves(at, (Words)x);
  if (size == 1) store_bytes(at, (Words)x);
}

// The last vector overlaps the one before it. `width` is at least `lanes`.
#define FOR_VECTORS(x, width, lanes)                                                                         \
  for (int64_t next_ = 0, x = 0; next_ < (width); next_ += (lanes), x = min64(next_, (width) - (lanes)))

SIMD void copy_bytes(char *to, const char *from, int64_t bytes) {
#if LANES == 16
  if (bytes < VECTOR_BYTES) {
    __mmask64 wanted = (1ULL << bytes) - 1;
    _mm512_mask_storeu_epi8(to, wanted, _mm512_maskz_loadu_epi8(wanted, from));
    return;
  }
#endif
  // The string instructions of a long memcpy crawl unless both sides are aligned alike.
  if (bytes < VECTOR_BYTES ||
      (bytes > 16 * VECTOR_BYTES && ((uintptr_t)to - (uintptr_t)from) % VECTOR_BYTES == 0))
    memcpy(to, from, (size_t)bytes);
  else
    FOR_VECTORS (at, bytes, VECTOR_BYTES) store_floats(to + at, load_floats(from + at));
}

SIMD bool is_short_stride(int size, int64_t step) {
  return size <= 4 && step > size && step <= longest_short_stride(LANES) * size && step % size == 0;
}

// A vector is picked from the windows that it spans, none of which passes its last element.
SIMD Floats load_strided(int size, int stride, const char *first) {
  const int last_window = (LANES - 1) * (stride - 1);
  Ints places = lane_numbers() * stride;
  Floats last = load_sized(size, first + last_window * size);
  if (stride == 2) return permute_pair(load_sized(size, first), last, places - (places >= LANES));
  Floats picked = permute(last, (places - last_window) & (LANES - 1));
#pragma GCC unroll 8
  for (int window = (last_window - 1) / LANES * LANES; window >= 0; window -= LANES)
    picked = choose(is_less_int(places, window + LANES + (Ints){0}),
                    permute(load_sized(size, first + window * size), places & (LANES - 1)), picked);
  return picked;
}

#ifdef INTRINSIC
// Every other one of narrow elements, a whole vector of them. The second load ends at the last.
SIMD Floats load_alternate(int size, const char *first) {
  typedef uint16_t Pairs __attribute__((vector_size(VECTOR_BYTES)));
  Floats low = load_floats(first), high = load_floats(first + VECTOR_BYTES - size);
  Longs evens = size == 1 ? (Longs)((Pairs)low & 0xff) : (Longs)((Words)low & 0xffff);
  Longs odds = size == 1 ? (Longs)((Pairs)high >> 8) : (Longs)((Words)high >> 16);
  Longs mixed = size == 1 ? INTRINSIC(packus_epi16)(evens, odds) : INTRINSIC(packus_epi32)(evens, odds);
  Ints pair = lane_numbers() >> 1;
  return permute((Floats)mixed, pair % (LANES / 4) * 4 + pair / (LANES / 4) * 2 + (lane_numbers() & 1));
}
#endif

SIMD void copy_short_stride(int size, View to, View from, int width, int height) {
#ifdef INTRINSIC
  if (size < 4 && from.step == 2 * size && width * size >= VECTOR_BYTES) {
    for (int y = 0; y < height; y++, to.at += to.pitch, from.at += from.pitch)
      FOR_VECTORS (at, width * size, VECTOR_BYTES)
        store_floats(to.at + at, load_alternate(size, from.at + 2 * at));
    return;
  }
#endif
#pragma GCC unroll 8
  for (int stride = 2; stride <= longest_short_stride(LANES); stride++)
    for (int y = 0; y < height && from.step == stride * size; y++, to.at += to.pitch, from.at += from.pitch)
      FOR_VECTORS (x, width, LANES)
        store_sized(size, to.at + x * size, load_strided(size, stride, from.at + x * stride * size));
}

// Copies a dense row in vectors, if it can.
SIMD bool copy_vectors(int size, char *to, const char *from, int64_t step, int width) {
  if (step == size) {
    copy_bytes(to, from, (int64_t)width * size);
  } else if (width < LANES || (step == 0 && width * size < VECTOR_BYTES)) {
    return false;
  } else if (step == 0) {
    Floats same = repeat_element(size, from);
    FOR_VECTORS (at, width * size, VECTOR_BYTES) store_floats(to + at, same);
  } else if (step == -size && size <= 4) {
    FOR_VECTORS (x, width, LANES)
      store_sized(size, to + x * size,
                  permute(load_sized(size, from - (x + LANES - 1) * size), LANES - 1 - lane_numbers()));
  } else {
    return false;
  }
  return true;
}

SIMD void copy_rows(int size, View to, View from, int width, int height) {
  for (int y = 0; y < height; y++, to.at += to.pitch, from.at += from.pitch) {
    if (to.step == size && copy_vectors(size, to.at, from.at, from.step, width)) continue;
#pragma GCC unroll 4
    for (int x = 0; x < width; x++) memcpy(to.at + x * to.step, from.at + x * from.step, (size_t)size);
  }
}

// The channels of an image, say: the rows take turns, and leave no gaps.
SIMD bool is_interleaved(int size, View view, int height) {
  return view.pitch == size && view.step == (int64_t)height * size && is_short_stride(size, view.step);
}

#define EACH_ROW(y) _Pragma("GCC unroll 8") for (int y = 0; y < rows; y++)

// A power of two takes one round of zipping for each of its bits. Otherwise each vector picks from every row.
SIMD void interleave(int rows, Floats v[]) {
  Floats next[LANES];
  if (rows & (rows - 1)) {
    EACH_ROW (i) {
      Ints place = lane_numbers() + i * LANES;
      next[i] = permute(v[0], place / rows);
      EACH_ROW (y)
        if (y)
          next[i] =
              choose(is_less_int(y - 1 + (Ints){0}, place % rows), permute(v[y], place / rows), next[i]);
    }
    EACH_ROW (i) v[i] = next[i];
    return;
  }
  Ints low = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
#pragma GCC unroll 3
  for (int round = 1; round < rows; round *= 2) {
    EACH_ROW (i) next[i] = permute_pair(v[i / 2], v[i / 2 + rows / 2], low + i % 2 * LANES / 2);
    EACH_ROW (i) v[i] = next[i];
  }
}

SIMD void deinterleave(int rows, Floats v[]) {
  Floats next[LANES];
  if (rows & (rows - 1)) {
    EACH_ROW (y) {
      Ints place = lane_numbers() * rows + y;
      next[y] = permute(v[0], place & (LANES - 1));
      EACH_ROW (i)
        if (i)
          next[y] =
              choose(is_less_int(place, i * LANES + (Ints){0}), next[y], permute(v[i], place & (LANES - 1)));
    }
    EACH_ROW (y) v[y] = next[y];
    return;
  }
#pragma GCC unroll 3
  for (int round = 1; round < rows; round *= 2) {
    EACH_ROW (y)
      next[y] = permute_pair(v[2 * y % rows], v[2 * y % rows + 1], 2 * lane_numbers() + 2 * y / rows);
    EACH_ROW (y) v[y] = next[y];
  }
}

// One of the views is interleaved, and the other has dense rows.
SIMD void copy_interleaved_rows(int size, int rows, View to, View from, int width) {
  Floats v[LANES];
  if (to.step == size) {
    FOR_VECTORS (x, width, LANES) {
      EACH_ROW (i) v[i] = load_sized(size, from.at + (x * rows + i * LANES) * size);
      deinterleave(rows, v);
      EACH_ROW (y) store_sized(size, view_at(&to, x, y), v[y]);
    }
    return;
  }
  FOR_VECTORS (x, width, LANES) {
    EACH_ROW (y) v[y] = load_sized(size, view_at(&from, x, y));
    interleave(rows, v);
    EACH_ROW (i) store_sized(size, to.at + (x * rows + i * LANES) * size, v[i]);
  }
}

SIMD void copy_interleaved(int size, View to, View from, int width, int height) {
#pragma GCC unroll 8
  for (int rows = 2; rows <= longest_short_stride(LANES); rows++)
    if (rows == height) copy_interleaved_rows(size, rows, to, from, width);
}

SIMD View from_corner(View view, int x, int y) { return (View){view_at(&view, x, y), view.step, view.pitch}; }
SIMD View flipped(View view) { return (View){view.at, view.pitch, view.step}; }

// `to` is dense along its rows and `from` down its columns. Both sides are at least a vector long.
SIMD void transpose(int size, View to, View from, int width, int height) {
  FOR_VECTORS (x, width, LANES)
    FOR_VECTORS (y, height, LANES) {
      Floats square[LANES];
      FOR_UNROLLED (int i = 0; i < LANES; i++) square[i] = load_sized(size, view_at(&from, x + i, y));
      transpose_square(square);
      FOR_UNROLLED (int i = 0; i < LANES; i++) store_sized(size, view_at(&to, x, y + i), square[i]);
    }
}

// The same for 8-byte elements, as pairs of lanes.
SIMD void transpose_pairs(View to, View from, int width, int height) {
  enum { SIDE = LANES / 2 };
  const int rows = SIDE;
  Ints pair = lane_numbers() >> 1, low = (pair & ~1) + (pair & 1) * LANES + (lane_numbers() & 1);
  FOR_VECTORS (x, width, SIDE)
    FOR_VECTORS (y, height, SIDE) {
      Floats square[SIDE], next[SIDE];
      EACH_ROW (i) square[i] = load_floats(view_at(&from, x + i, y));
#pragma GCC unroll 3
      for (int round = 1; round < SIDE; round *= 2) {
        EACH_ROW (i) next[i] = permute_pair(square[i / 2], square[i / 2 + SIDE / 2], low + i % 2 * LANES / 2);
        EACH_ROW (i) square[i] = next[i];
      }
      EACH_ROW (i) store_floats(view_at(&to, x, y + i), square[i]);
    }
}

// The same for float-sized elements where one side is shorter than a vector.
SIMD void transpose_narrow(View to, View from, int width, int height) {
  int columns = (int)min64(width, LANES), rows = (int)min64(height, LANES);
  FOR_VECTORS (x, width, columns)
    FOR_VECTORS (y, height, rows) {
      Floats square[LANES];
      FOR_UNROLLED (int i = 0; i < LANES; i++)
        square[i] = load_some_floats(view_at(&from, x + (i < columns ? i : 0), y), rows);
      transpose_square(square);
      FOR_UNROLLED (int i = 0; i < LANES; i++)
        if (i < rows) store_some_floats(view_at(&to, x, y + i), square[i], columns);
    }
}

SIMD bool has_interleaved_side(int size, View to, View from, int width, int height) {
  return width >= LANES && ((to.step == size && is_interleaved(size, from, height)) ||
                            (from.step == size && is_interleaved(size, to, height)));
}

SIMD void copy(int size, View to, View from, int width, int height) {
  if ((to.pitch == size && height >= shortest_transposed_side(size, LANES) && to.step != size &&
       !has_interleaved_side(size, to, from, width, height)) ||
      has_interleaved_side(size, flipped(to), flipped(from), height, width)) {
    int swap = width;
    to = flipped(to), from = flipped(from), width = height, height = swap;
  }
  if (has_interleaved_side(size, to, from, width, height)) {
    copy_interleaved(size, to, from, width, height);
  } else if (to.step == size && width >= LANES && is_short_stride(size, from.step)) {
    copy_short_stride(size, to, from, width, height);
  } else if (to.step != size || from.pitch != size || from.step == 0 || from.step == size ||
             min64(width, height) < shortest_transposed_side(size, LANES)) {
    copy_rows(size, to, from, width, height);
  } else if (size == 8) {
    transpose_pairs(to, from, width, height);
  } else if (size == 4 && min64(width, height) < LANES) {
    transpose_narrow(to, from, width, height);
  } else {
    transpose(size, to, from, width, height);
  }
}

#define COPY_LOOP(size)                                                                                      \
  static void copy_##size(LOOP_PARAMETERS) { copy(size, *out, *a, width, height); }
COPY_LOOP(1)
COPY_LOOP(2)
COPY_LOOP(4)
COPY_LOOP(8)

CopyLoops ISA_NAME(copy_loops) = {copy_1, copy_2, copy_4, copy_8};
