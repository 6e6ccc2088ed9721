// Complex arithmetic. The compiler vectorises no structs, so each number travels as one 64-bit word.
#include "cpu/loops/lanes.h"
#include "cpu/simd.h"

static inline c64 unpacked(u64 word) {
  return make_complex_f32(f32_from_bits((u32)word), f32_from_bits((u32)(word >> 32)));
}
static inline u64 packed(c64 z) { return (u64)bits_of_f32(z.im) << 32 | bits_of_f32(z.re); }
#define A unpacked(((const lane_u64 *)AT_A)[i])
#define B unpacked(((const lane_u64 *)AT_B)[i])

// No square of a float32 leaves the range of float64. As in hypot, an infinity wins over NaN.
static inline f32 wide_magnitude(f64 re, f64 im) {
  return fabs(re) == INFINITY || fabs(im) == INFINITY ? INFINITY : (f32)sqrt(re * re + im * im);
}

// float32 will do unless the squares overflow, or lose bits as they underflow.
SIMD void store_magnitudes(char *to, const char *from, int64_t step) {
  Floats low = load_floats(from), high = load_floats(from + step * (LANES / 2));
  Floats re = permute_pair(low, high, 2 * lane_numbers()),
         im = permute_pair(low, high, 2 * lane_numbers() + 1);
  Floats squares = multiply_add(re, re, im * im), norm = sqrt_floats(squares);
  Mask is_safe = (is_less(splat(0x1p-100F), squares) & is_less(squares, splat(INFINITY))) |
                 is_equal((Floats)((Words)re | (Words)im), splat(0));
  if (any_lane(~is_safe))
    norm = choose(is_safe, norm, FROM_LANES(Floats, wide_magnitude(re[lane], im[lane])));
  Ints pairs = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
  store_floats(to, permute_pair(norm, splat(0), pairs));
  store_floats(to + VECTOR_BYTES, permute_pair(norm, splat(0), pairs + LANES / 2));
}

LANE_LOOP(make_complex_loop, 2, BLOCK, packed(make_complex_f32(LANE_OPERANDS_2(f32))))
LANE_LOOP(real_loop, 1, BLOCK, A.re)
LANE_LOOP(imag_loop, 1, BLOCK, A.im)
VECTOR_LOOP(abs_loop, 1, store_magnitudes(AT_OUT, AT_A, from_a.step))
LANE_LOOP(conjugate_loop, 1, BLOCK, packed(conjugate_c64(A)))
LANE_LOOP(negative_loop, 1, BLOCK, packed(negative_c64(A)))
LANE_LOOP(square_loop, 1, BLOCK, packed(square_c64(A)))
LANE_LOOP(add_loop, 2, BLOCK, packed(add_c64(A, B)))
LANE_LOOP(subtract_loop, 2, BLOCK, packed(subtract_c64(A, B)))
LANE_LOOP(multiply_loop, 2, BLOCK, packed(multiply_c64(A, B)))

MapLoops ISA_NAME(complex_loops) = {
    [PRIM_COMPLEX][DT_FLOAT32] = make_complex_loop,  [PRIM_REAL][DT_COMPLEX64] = real_loop,
    [PRIM_IMAG][DT_COMPLEX64] = imag_loop,           [PRIM_ABS][DT_COMPLEX64] = abs_loop,
    [PRIM_CONJUGATE][DT_COMPLEX64] = conjugate_loop, [PRIM_NEGATIVE][DT_COMPLEX64] = negative_loop,
    [PRIM_SQUARE][DT_COMPLEX64] = square_loop,       [PRIM_ADD][DT_COMPLEX64] = add_loop,
    [PRIM_SUBTRACT][DT_COMPLEX64] = subtract_loop,   [PRIM_MULTIPLY][DT_COMPLEX64] = multiply_loop,
};
