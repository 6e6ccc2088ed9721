// How rows of numbers are read and decoded: plain floats, FP8, and MLX's modes.
//
// A format reads a line, which is a stored row, in units of LENGTH numbers. `fetch` loads a unit's bytes from
// a slab in shared memory, and `decode` gives eight of its numbers. A Unit of zeros decodes to zeros. A
// format that GIVES<Type> has a faster `pack`, which rounds them to that type. ALIGN is that of the lines, in
// bytes. GRANULE numbers share their bytes, so a slab holds whole granules.
//
// For side A of wgmma, `fetch_pairs` loads the pair that a lane holds of each of four runs, as a unit's
// numbers 0 to 3 and LENGTH / 2 to LENGTH / 2 + 3.
#pragma once

#include "tiles.cuh"

struct Line {
  const char *part[3];
};

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;
constexpr int common_alignment(int a, int b) { return (a | b) & -(a | b); }

static INLINE int pair_in_run() { return threadIdx.x % 4; }

// COUNT bytes at any address. They are read as aligned words, and shifted into place.
template <int COUNT, int ALIGN> struct Bytes {
  static constexpr int WORDS = (COUNT + (ALIGN < 4 ? 4 - ALIGN : 0) + 3) / 4;
  static constexpr int PIECE = ALIGN < 4 ? 1 : common_alignment(common_alignment(ALIGN, 16) / 4, WORDS);
  unsigned raw[WORDS], shift;
  const char *origin;

  INLINE void load(const char *from) {
    const unsigned skipped = ALIGN < 4 ? (unsigned)(u64)from & 3 : 0;
    FOR(i, WORDS / PIECE) {
      Words<PIECE> piece = {};
      if (4 * i * PIECE < COUNT + skipped) piece = ((const Words<PIECE> *)(from - skipped))[i];
      FOR(j, PIECE) raw[i * PIECE + j] = piece.word[j];
    }
    shift = 8 * skipped, origin = from;
  }

  INLINE unsigned word(int i) const {
    return ALIGN < 4 ? __funnelshift_r(raw[i], i + 1 < WORDS ? raw[i + 1] : 0, shift) : raw[i];
  }
  INLINE f32 half(int i) const { return half_to_float(word(i / 2) >> i % 2 * 16); }

  // Of numbers that have a byte each: reads the lane's two pairs of each 16 into the place of the first four.
  // Those are then the only loads that the compiler keeps.
  INLINE void keep_pairs() {
    auto pair = [&](int run) -> unsigned {
      const unsigned char *at = (const unsigned char *)origin + 8 * run + 2 * pair_in_run();
      return ALIGN > 1 ? *(const unsigned short *)at : at[0] | at[1] << 8;
    };
    FOR(i, COUNT / 16) raw[4 * i] = __byte_perm(pair(2 * i), pair(2 * i + 1), 0x5410);
    shift = 0;
  }
};

// Integer conversions have a quarter of the rate of these two instructions.
template <int CENTRE = 0> static INLINE f32 byte_to_float(unsigned word, int byte) {
  return f32_from_bits(__byte_perm(word, 0x4b000000, 0x7440 + byte)) - (0x1p23f + CENTRE);
}

// A byte times 2^-24, by way of subnormal halves: fewer instructions, and not all for the integer units.
static INLINE f32 tiny_byte_to_float(unsigned word, int byte) {
  return half_to_float(__byte_perm(word, 0, 0x4140 + byte / 2 * 0x202) >> byte % 2 * 16);
}

static INLINE void decode_e4m3s(unsigned first, unsigned second, f32 (&values)[8]) {
  FOR(i, 4) {
    unsigned pair = e4m3s_to_halves((i < 2 ? first : second) >> i % 2 * 16);
    FOR(e, 2) values[2 * i + e] = half_to_float(pair >> 16 * e);
  }
}

struct Tiled_e4m3 {
  typedef unsigned char Raw;
};

// The only format whose units may be cut short, by the `span` of a segment. IS_WHOLE promises that none is.
template <class Stored, int UNIT, int ALIGN, bool IS_WHOLE> struct Plain {
  typedef typename Stored::Raw Raw;
  typedef Pack<Raw, UNIT> Unit;
  static constexpr int LENGTH = UNIT, GRANULE = 1, PIECE_BYTES = 4 * Unit::PIECE_WORDS;
  template <class Type> static constexpr bool GIVES = IS_SAME<Type, Stored>;

  static constexpr i64 bytes_before(int, int first) { return (i64)first * sizeof(Raw); }

  static INLINE Unit fetch(const Line &line, int first, Span span) {
    const Raw *from = (const Raw *)line.part[0] + first;
    Unit unit;
    unit.load(from, ALIGN < PIECE_BYTES ? (u64)from % PIECE_BYTES / sizeof(Raw) : 0, true, {0, UNIT});
    if (!IS_WHOLE && (span.first > 0 || span.end < UNIT)) unit.clear_outside(span);
    return unit;
  }

  static INLINE Unit fetch_pairs(const Line &line, int first) {
    struct alignas(common_alignment(ALIGN, 2 * sizeof(Raw))) Pair {
      Raw number[2];
    };
    Unit unit = {};
    FOR(run, 4) {
      const Pair pair = ((const Pair *)((const Raw *)line.part[0] + first))[4 * run + pair_in_run()];
      FOR(e, 2) unit.set(run / 2 * LENGTH / 2 + run % 2 * 2 + e, pair.number[e]);
    }
    return unit;
  }

  static INLINE void decode(const Unit &unit, int run, f32 (&values)[8]) {
    if constexpr (IS_SAME<Stored, Tiled_e4m3>)
      decode_e4m3s(unit.word[2 * run], unit.word[2 * run + 1], values);
    else
      FOR(e, 8) values[e] = Stored::widen(unit[8 * run + e]);
  }

  template <class Type> static INLINE void pack(const Unit &unit, int run, unsigned *words) {
    FOR(i, 2 * (int)sizeof(Raw)) words[i] = unit.word[2 * sizeof(Raw) * run + i];
  }
};

// MLX packs codes as one little-endian string of bits. 32 of them fill BITS words.
template <int BITS, int GROUP, class Factor, int PARTS, int ALIGN> struct GroupedCodes {
  static constexpr int LENGTH = 32, GRANULE = GROUP, GROUPS = GROUP < LENGTH ? LENGTH / GROUP : 1;
  struct Unit {
    Bytes<4 * BITS, common_alignment(ALIGN, 4 * BITS)> codes;
    decltype(+Factor()) factors[PARTS - 1][GROUPS]; // scales, then biases
  };

  static constexpr i64 bytes_before(int part, int first) {
    return part ? (unsigned)first / GROUP * sizeof(Factor) : (i64)((unsigned)first / 8) * BITS;
  }

  static INLINE Unit fetch(const Line &line, int first, Span) {
    Unit unit;
    unit.codes.load(line.part[0] + bytes_before(0, first));
    FOR(p, PARTS - 1)
    FOR(i, GROUPS) unit.factors[p][i] = ((const Factor *)(line.part[p + 1] + bytes_before(1, first)))[i];
    return unit;
  }

  static INLINE Unit fetch_pairs(const Line &line, int first) {
    Unit unit = fetch(line, first, {});
    if constexpr (BITS == 8) {
      unit.codes.keep_pairs();
    } else {
      const unsigned fours[] = {own_four(unit, 0), own_four(unit, 2)};
      unit.codes = {};
      unit.codes.raw[0] = fours[0];
      unit.codes.raw[BITS / 2] = fours[1] << BITS % 2 * 16;
      if (BITS % 2) unit.codes.raw[BITS / 2 + 1] = fours[1] >> 16;
    }
    return unit;
  }

  // A word that has the code at the bottom of byte_of(code). Codes that lie alike in their bytes share the
  // shift.
  static INLINE unsigned window(const Unit &unit, int code) {
    int bit = code * BITS, index = bit / 32;
    return __funnelshift_r(unit.codes.word(index),
                           8 % BITS && index + 1 < BITS ? unit.codes.word(index + 1) : 0, bit % 8);
  }
  static INLINE int byte_of(int code) { return code * BITS / 8 % 4; }

  // Codes `first` and the next at the bottoms of the two halves, under other bits.
  static INLINE unsigned pair(const Unit &unit, int first) {
    return __byte_perm(window(unit, first), window(unit, first + 1),
                       byte_of(first) + 0x100 * (4 + byte_of(first + 1)));
  }

private:
  static INLINE unsigned bits_from(const Unit &unit, int code) {
    const int index = code * BITS / 32;
    return __funnelshift_r(unit.codes.word(index), index + 1 < BITS ? unit.codes.word(index + 1) : 0,
                           code * BITS % 32);
  }

  static INLINE unsigned own_pair(const Unit &unit, int run) {
    const unsigned four = pair_in_run() < 2 ? bits_from(unit, 8 * run) : bits_from(unit, 8 * run + 4);
    return four >> pair_in_run() % 2 * 2 * BITS & ((1 << 2 * BITS) - 1);
  }

  // The lane's codes of this run and the next, side by side.
  static INLINE unsigned own_four(const Unit &unit, int run) {
    if constexpr (BITS == 4)
      return __byte_perm(unit.codes.word(run), unit.codes.word(run + 1), 0x40 + 0x11 * pair_in_run());
    else
      return own_pair(unit, run) | own_pair(unit, run + 1) << 2 * BITS;
  }
};

template <int BITS, int GROUP, class Scale, int ALIGN>
struct Affine : GroupedCodes<BITS, GROUP, typename Scale::Raw, 3, ALIGN> {
  typedef GroupedCodes<BITS, GROUP, typename Scale::Raw, 3, ALIGN> Codes;
  typedef typename Codes::Unit Unit;
  static constexpr unsigned MASK = (1 << BITS) - 1;
  template <class Type>
  static constexpr bool GIVES = IS_SAME<Type, Scale> && sizeof(typename Scale::Raw) == 2 &&
                                (BITS < 8 || IS_SAME<Type, Tiled_float16>);

  static INLINE void decode(const Unit &unit, int run, f32 (&values)[8]) {
    const int group = 8 * run / GROUP;
    FOR(e, 8) {
      f32 code =
          byte_to_float(Codes::window(unit, 8 * run + e) & MASK * 0x01010101, Codes::byte_of(8 * run + e));
      values[e] = fmaf(code, Scale::widen(unit.factors[0][group]), Scale::widen(unit.factors[1][group]));
    }
  }

  // A code in the fraction of 128, or of 1,024 in float16, adds itself to that:
  // https://arxiv.org/abs/2211.10017.
  template <class Type> static INLINE void pack(const Unit &unit, int run, unsigned *words) {
    constexpr bool IS_BFLOAT = Type::IS_BFLOAT;
    constexpr unsigned POWER = IS_BFLOAT ? 0x43004300 : 0x64006400, ONE = IS_BFLOAT ? 0x3f803f80 : 0x3c003c00;
    const int group = 8 * run / GROUP;
    FOR(i, 4) {
      unsigned codes = fma_pairs<IS_BFLOAT>(
          masked_or(Codes::pair(unit, 8 * run + 2 * i), MASK * 0x10001, POWER), ONE, POWER | 0x80008000);
      words[i] = fma_pairs<IS_BFLOAT>(codes, __byte_perm(unit.factors[0][group], 0, 0x1010),
                                      __byte_perm(unit.factors[1][group], 0, 0x1010));
    }
  }
};

// E2M1 or E4M3 codes, with a power of two for each 32 or an E4M3 scale for each 16.
template <int BITS, int GROUP, int ALIGN>
struct Microscaled : GroupedCodes<BITS, GROUP, unsigned char, 2, ALIGN> {
  typedef GroupedCodes<BITS, GROUP, unsigned char, 2, ALIGN> Codes;
  typedef typename Codes::Unit Unit;
  template <class Type> static constexpr bool GIVES = BITS == 4 && IS_SAME<Type, Tiled_bfloat16>;

  static INLINE f32 scale(const Unit &unit, int run) {
    unsigned byte = unit.factors[0][8 * run / GROUP];
    if (GROUP == 16) return half_to_float(e4m3s_to_halves(byte));
    return f32_from_bits(byte << 23 | (byte == 0 || byte == 255 ? 1 << 22 : 0));
  }

  // An E2M1 code's bits, at the foot of a bfloat16's exponent, are its value times 2^-126.
  static INLINE unsigned tiny_bfloats(const Unit &unit, int first) {
    return (Codes::pair(unit, first) & 0x000f000f) * 0x1040 & 0x81c081c0;
  }

  static INLINE void decode(const Unit &unit, int run, f32 (&values)[8]) {
    if constexpr (BITS == 8)
      decode_e4m3s(unit.codes.word(2 * run), unit.codes.word(2 * run + 1), values);
    else
      FOR(e, 8) values[e] = bfloat_to_float(tiny_bfloats(unit, 8 * run + (e & ~1)) >> e % 2 * 16) * 0x1p126f;
    FOR(e, 8) values[e] *= scale(unit, run);
  }

  template <class Type> static INLINE void pack(const Unit &unit, int run, unsigned *words) {
    constexpr unsigned TWO_TO_THE_126 = 0x7e807e80, MINUS_ZERO = 0x80008000;
    const unsigned scales = __byte_perm(bits_of_f32(scale(unit, run)), 0, 0x3232);
    FOR(i, 4)
    words[i] = fma_pairs<true>(
        fma_pairs<true>(tiny_bfloats(unit, 8 * run + 2 * i), TWO_TO_THE_126, MINUS_ZERO), scales, MINUS_ZERO);
  }
};
