// ggml's blocks as formats of packed_formats.cuh. A unit is 32 numbers, each scale * (code - CENTRE) +
// offset. A block type loads the bytes of unit `sub`, and gives four codes at a time as the bytes of a word.
// After keep_pairs, its codes 0 and 4 are a lane's pairs.
#pragma once

#include "packed_formats.cuh"

constexpr unsigned EACH_BYTE = 0x01010101;

struct Factors {
  f32 scale, offset;
};

template <class Block> struct Ggml {
  typedef Block Unit;
  static constexpr int LENGTH = 32, GRANULE = Block::LENGTH;
  template <class Type> static constexpr bool GIVES = false;

  static constexpr i64 bytes_before(int, int first) {
    return (i64)((unsigned)first / Block::LENGTH) * Block::BYTES;
  }

  static INLINE Unit fetch(const Line &line, int first, Span) {
    Block block;
    block.load(line.part[0] + bytes_before(0, first), (unsigned)first % Block::LENGTH / LENGTH);
    return block;
  }

  static INLINE Unit fetch_pairs(const Line &line, int first) {
    Block block = fetch(line, first, {});
    block.keep_pairs();
    return block;
  }

  static INLINE void decode(const Unit &block, int run, f32 (&values)[8]) {
    const Factors factors = block.factors(run / 2);
    FOR(e, 8) {
      const unsigned codes = block.codes(2 * run + e / 4);
      // Blocks with no centre have float16 factors, which leave room for 2^24.
      values[e] = Block::CENTRE
                      ? fmaf(byte_to_float<Block::CENTRE>(codes, e % 4), factors.scale, factors.offset)
                      : fmaf(tiny_byte_to_float(codes, e % 4), factors.scale * 0x1p24f, factors.offset);
    }
  }
};

// Sixteen bytes hold numbers 0 to 15 in their low nibbles, and 16 to 31 in their high ones.
template <class Stored> static INLINE unsigned nibbles(const Stored &bytes, int i) {
  return bytes.word(i % 4) >> i / 4 * 4 & 15 * EACH_BYTE;
}

// Four entries of a table of 16 bytes.
template <unsigned A, unsigned B, unsigned C, unsigned D> static INLINE unsigned look_up(unsigned codes) {
  unsigned places = __byte_perm(codes | codes >> 4, 0, 0x4420);
  return __byte_perm(__byte_perm(A, B, places & 0x7777), __byte_perm(C, D, places & 0x7777),
                     0x3210 | (places & 0x8888) >> 1);
}
// These give their levels plus 128.
static INLINE unsigned iq4_levels(unsigned codes) {
  return look_up<0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5>(codes);
}
static INLINE unsigned doubled_e2m1s(unsigned codes) {
  return look_up<0x83828180, 0x8c888684, 0x7d7e7f80, 0x74787a7c>(codes);
}

template <int BLOCK_LENGTH, int BLOCK_BYTES, int ALIGN> struct BlockOf {
  static constexpr int LENGTH = BLOCK_LENGTH, BYTES = BLOCK_BYTES;
  // Bytes of the block that start at a multiple of STEP.
  template <int COUNT, int STEP>
  using Field = Bytes<COUNT, common_alignment(common_alignment(ALIGN, BYTES), STEP)>;
};
#define FIELD(count, step) typename Base::template Field<count, step>

// q4_0, q4_1, q5_0 and q5_1: a scale, perhaps a least value, perhaps 32 top bits, and the nibbles.
template <int BITS, bool HAS_LEAST, int ALIGN, int HEAD = 2 + 2 * HAS_LEAST + 4 * (BITS - 4),
          class Base = BlockOf<32, HEAD + 16, ALIGN>>
struct SimpleBlock : Base {
  static constexpr int CENTRE = HAS_LEAST ? 0 : 1 << (BITS - 1);
  FIELD(HEAD, 16) head;
  FIELD(16, HEAD) low;
  unsigned tops;

  INLINE void load(const char *at, int) {
    head.load(at), low.load(at + HEAD);
    if constexpr (BITS == 5)
      tops = HAS_LEAST ? head.word(1) : __funnelshift_r(head.word(0), head.word(1), 16);
  }
  INLINE void keep_pairs() {
    low.keep_pairs();
    if (BITS == 5)
      tops = (tops >> 2 * pair_in_run() & 0x00030003) | (tops >> (6 + 2 * pair_in_run()) & 0x000c000c);
  }
  INLINE Factors factors(int) const { return {head.half(0), HAS_LEAST ? head.half(1) : 0}; }
  INLINE unsigned codes(int i) const {
    return nibbles(low, i) | (BITS == 5 ? ((tops >> 4 * i & 15) * 0x00204081 & EACH_BYTE) << 4 : 0);
  }
};
template <int ALIGN> using Block_q4_0 = SimpleBlock<4, false, ALIGN>;
template <int ALIGN> using Block_q4_1 = SimpleBlock<4, true, ALIGN>;
template <int ALIGN> using Block_q5_0 = SimpleBlock<5, false, ALIGN>;
template <int ALIGN> using Block_q5_1 = SimpleBlock<5, true, ALIGN>;

template <int ALIGN> struct Block_iq4_nl : Block_q4_0<ALIGN> {
  static constexpr int CENTRE = 128;
  INLINE unsigned codes(int i) const { return iq4_levels(nibbles(this->low, i)); }
};

template <int ALIGN, class Base = BlockOf<32, 34, ALIGN>> struct Block_q8_0 : Base {
  static constexpr int CENTRE = 128;
  FIELD(2, 2) head;
  FIELD(32, 2) bytes;

  INLINE void load(const char *at, int) { head.load(at), bytes.load(at + 2); }
  INLINE void keep_pairs() { bytes.keep_pairs(); }
  INLINE Factors factors(int) const { return {head.half(0), 0}; }
  INLINE unsigned codes(int i) const { return bytes.word(i) ^ 128 * EACH_BYTE; }
};

template <int ALIGN, class Base = BlockOf<32, 17, ALIGN>> struct Block_mxfp4 : Base {
  static constexpr int CENTRE = 128;
  unsigned char power;
  FIELD(16, 1) low;

  INLINE void load(const char *at, int) { power = *at, low.load(at + 1); }
  INLINE void keep_pairs() { low.keep_pairs(); }
  INLINE Factors factors(int) const {
    return {f32_from_bits(power < 2 ? (power + 1) << 21 : (power - 1) << 23), 0};
  }
  INLINE unsigned codes(int i) const { return doubled_e2m1s(nibbles(low, i)); }
};

template <int ALIGN, class Base = BlockOf<256, 136, ALIGN>> struct Block_iq4_xs : Base {
  static constexpr int CENTRE = 128;
  FIELD(8, 8) head;
  FIELD(16, 8) low;
  int sub;

  INLINE void load(const char *at, int unit) { head.load(at), low.load(at + 8 + 16 * (sub = unit)); }
  INLINE void keep_pairs() { low.keep_pairs(); }
  INLINE Factors factors(int) const {
    int scale = (head.word(1) >> 4 * sub & 15) | (head.word(0) >> (16 + 2 * sub) & 3) << 4;
    return {head.half(0) * (scale - 32), 0};
  }
  INLINE unsigned codes(int i) const { return iq4_levels(nibbles(low, i)); }
};

template <int ALIGN, class Base = BlockOf<256, 84, ALIGN>> struct Block_q2_k : Base {
  static constexpr int CENTRE = 0;
  FIELD(2, 2) scales;
  FIELD(32, 16) low;
  FIELD(4, 16) tail;
  int sub;

  INLINE void load(const char *at, int unit) {
    scales.load(at + 2 * (sub = unit)), low.load(at + 16 + unit / 4 * 32), tail.load(at + 80);
  }
  INLINE void keep_pairs() { low.keep_pairs(); }
  INLINE Factors factors(int half) const {
    unsigned both = scales.word(0) >> 8 * half;
    return {tail.half(0) * (int)(both & 15), -tail.half(1) * (int)(both >> 4 & 15)};
  }
  INLINE unsigned codes(int i) const { return low.word(i) >> sub % 4 * 2 & 3 * EACH_BYTE; }
};

template <int ALIGN, class Base = BlockOf<256, 110, ALIGN>> struct Block_q3_k : Base {
  static constexpr int CENTRE = 4;
  FIELD(32, 32) high, low;
  FIELD(14, 32) tail;
  int sub;

  INLINE void load(const char *at, int unit) {
    high.load(at), low.load(at + 32 + (sub = unit) / 4 * 32), tail.load(at + 96);
  }
  INLINE void keep_pairs() { high.keep_pairs(), low.keep_pairs(); }
  INLINE Factors factors(int half) const {
    int run = 2 * sub + half, byte = run % 4 * 8;
    int scale = ((run & 4 ? tail.word(1) : tail.word(0)) >> (byte + run / 8 * 4) & 15) |
                (tail.word(2) >> (byte + run / 4 * 2) & 3) << 4;
    return {tail.half(6) * (scale - 32), 0};
  }
  INLINE unsigned codes(int i) const {
    return (low.word(i) >> sub % 4 * 2 & 3 * EACH_BYTE) | (high.word(i) >> sub & EACH_BYTE) << 2;
  }
};

// q4_k and q5_k: two float16 factors, and a 6-bit scale and least value for each unit.
template <int BITS, int ALIGN, class Base = BlockOf<256, 16 + 32 * BITS, ALIGN>> struct SuperBlock : Base {
  static constexpr int CENTRE = 0;
  FIELD(16, 16) head;
  FIELD(32, 16) high, low;
  int sub;

  INLINE void load(const char *at, int unit) {
    head.load(at), low.load(at + 16 + 32 * (BITS - 4) + (sub = unit) / 2 * 32);
    if (BITS == 5) high.load(at + 16);
  }
  INLINE void keep_pairs() {
    low.keep_pairs();
    if (BITS == 5) high.keep_pairs();
  }
  // Four units share the work on their bytes.
  INLINE f32 six_bits(int which) const {
    const unsigned own = head.word(1 + which), shared = head.word(3) >> 4 * which;
    return byte_to_float(
        sub < 4 ? own & 63 * EACH_BYTE : (shared & 15 * EACH_BYTE) | (own >> 2 & 48 * EACH_BYTE), sub % 4);
  }
  INLINE Factors factors(int) const { return {head.half(0) * six_bits(0), -head.half(1) * six_bits(1)}; }
  INLINE unsigned codes(int i) const {
    return (low.word(i) >> sub % 2 * 4 & 15 * EACH_BYTE) |
           (BITS == 5 ? (high.word(i) >> sub & EACH_BYTE) << 4 : 0);
  }
};
template <int ALIGN> using Block_q4_k = SuperBlock<4, ALIGN>;
template <int ALIGN> using Block_q5_k = SuperBlock<5, ALIGN>;

template <int ALIGN, class Base = BlockOf<256, 210, ALIGN>> struct Block_q6_k : Base {
  static constexpr int CENTRE = 32;
  FIELD(32, 32) high, low;
  FIELD(2, 2) scales, tail;
  int sub;

  INLINE void load(const char *at, int unit) {
    low.load(at + unit / 4 * 64 + unit % 2 * 32), high.load(at + 128 + unit / 4 * 32);
    scales.load(at + 192 + 2 * (sub = unit)), tail.load(at + 208);
  }
  INLINE void keep_pairs() { high.keep_pairs(), low.keep_pairs(); }
  INLINE Factors factors(int half) const {
    return {tail.half(0) * (signed char)(scales.word(0) >> 8 * half), 0};
  }
  INLINE unsigned codes(int i) const {
    return (low.word(i) >> (sub & 2) * 2 & 15 * EACH_BYTE) | (high.word(i) >> sub % 4 * 2 & 3 * EACH_BYTE)
                                                                 << 4;
  }
};
#undef FIELD
