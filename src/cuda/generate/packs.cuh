// Neighbouring elements that move to and from memory together, and stay packed in registers.
#pragma once

#include "intrinsics.cuh"

#define INLINE __device__ __forceinline__
// Arrays stay in registers only if every index is known once the loops are unrolled.
#define FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

template <class T> static INLINE T *at(char *buffer, long long index) { return (T *)buffer + index; }

template <int COUNT> struct alignas(4 * COUNT) Words { unsigned word[COUNT]; };

// The elements of a pack from `first` up to `end`.
struct Span {
  int first, end;

  INLINE bool has(int element) const { return first <= element && element < end; }
  INLINE bool meets(int from, int to) const { return (first > from ? first : from) < (end < to ? end : to); }
  // With `spacing` elements in the place of each, of which those from `low` to `high` count.
  INLINE Span spaced(int spacing, int low, int high) const {
    return {first * spacing + low, (end - 1) * spacing + high + 1};
  }
  // Keeps the elements e with 0 <= start + e < extent.
  template <class Index> INLINE Span within(Index start, long long extent) const {
    Index from = -start, to = (Index)extent - start;
    return {from <= first ? first : from < end ? (int)from : end, to >= end ? end : to > 0 ? (int)to : 0};
  }
};

// WIDTH elements that fill whole words.
template <class T, int WIDTH> struct Pack {
  static constexpr int SIZE = sizeof(T), WORDS = WIDTH * SIZE / 4;
  static constexpr int PIECE_WORDS = WORDS % 2 ? 1 : WORDS % 4 ? 2 : 4, PIECE = PIECE_WORDS * 4 / SIZE;
  unsigned word[WORDS];

  INLINE T operator[](int element) const {
    if constexpr (SIZE < 4) {
      return (T)(word[element * SIZE / 4] >> element * SIZE % 4 * 8);
    } else {
      Words<SIZE / 4> bits;
      FOR(i, SIZE / 4) bits.word[i] = word[element * SIZE / 4 + i];
      return __builtin_bit_cast(T, bits);
    }
  }

  INLINE void set(int element, T value) {
    if constexpr (SIZE < 4) {
      unsigned shift = element * SIZE % 4 * 8, mask = (1u << SIZE * 8) - 1;
      unsigned &both = word[element * SIZE / 4];
      both = (both & ~(mask << shift)) | (value & mask) << shift;
    } else {
      Words<SIZE / 4> bits;
      memcpy(&bits, &value, SIZE); // NVRTC 12.8 misjudges the sizes in a bit cast to this dependent type
      FOR(i, SIZE / 4) word[element * SIZE / 4 + i] = bits.word[i];
    }
  }

  // `from` lies `shift` elements past the start of an aligned piece. Only pieces that hold an element of the
  // span are read, so the other elements are zero or whatever lies beside it in memory.
  INLINE void load(const T *from, int shift, bool wanted, Span span) {
    unsigned read[WORDS + PIECE_WORDS];
    const Words<PIECE_WORDS> *pieces = (const Words<PIECE_WORDS> *)(from - shift);
    FOR(i, WIDTH / PIECE + 1) {
      Words<PIECE_WORDS> piece = {};
      if (wanted & span.meets(i * PIECE - shift, (i + 1) * PIECE - shift)) piece = pieces[i];
      FOR(j, PIECE_WORDS) read[i * PIECE_WORDS + j] = piece.word[j];
    }
    int bytes = shift * SIZE;
    if constexpr (PIECE_WORDS > 2) FOR(i, WORDS + 2) read[i] = bytes & 8 ? read[i + 2] : read[i];
    if constexpr (PIECE_WORDS > 1) FOR(i, WORDS + 1) read[i] = bytes & 4 ? read[i + 1] : read[i];
    FOR(i, WORDS)
    word[i] = SIZE < 4 ? (unsigned)(((u64)read[i + 1] << 32 | read[i]) >> (bytes & 3) * 8) : read[i];
  }

  INLINE void load_first(const T *from, bool wanted) {
    *this = {};
    if (wanted) set(0, *from);
  }

  INLINE void store_first(T *to, bool wanted) const {
    if (wanted) *to = (*this)[0];
  }

  INLINE void clear_outside(Span span) { FOR(e, WIDTH) set(e, span.has(e) ? (*this)[e] : T{}); }

  // `to` is aligned to ALIGNED_WORDS words.
  template <int ALIGNED_WORDS> INLINE void store(T *to, bool wanted, Span span) const {
    bool is_whole = span.first == 0 && span.end == WIDTH;
    FOR(i, WORDS / ALIGNED_WORDS) {
      Words<ALIGNED_WORDS> piece;
      FOR(j, ALIGNED_WORDS) piece.word[j] = word[i * ALIGNED_WORDS + j];
      if (wanted & is_whole) ((Words<ALIGNED_WORDS> *)to)[i] = piece;
    }
    if (wanted & !is_whole) store_elements(*this, to, span);
  }

  // This is rare. As a loop it is jumped over, where unrolled stores would each be issued and masked.
  static INLINE void store_elements(Pack rest, T *to, Span span) {
#pragma unroll 1
    for (int e = 0; e < span.end; e++) {
      if (e >= span.first) to[e] = rest[0];
      FOR(i, WIDTH - 1) rest.set(i, rest[i + 1]);
    }
  }

  INLINE void stay_packed() { FOR(i, WORDS) forget_origin(word[i]); }
};

template <class T, int WIDTH> static INLINE Pack<T, WIDTH> pack_of(const T (&elements)[WIDTH]) {
  Pack<T, WIDTH> pack = {};
  FOR(e, WIDTH) pack.set(e, elements[e]);
  return pack;
}

template <unsigned ROUND_PAIR(float, float), int WIDTH>
static INLINE Pack<unsigned short, WIDTH> pack_of(const float (&values)[WIDTH]) {
  Pack<unsigned short, WIDTH> pack;
  FOR(i, WIDTH / 2) pack.word[i] = ROUND_PAIR(values[2 * i], values[2 * i + 1]);
  return pack;
}
