#include "cpu/dots/dots.h"

#include "cpu/isa.h"

const DotProduct *dot_product_for(DType dtype) {
  static const struct {
    const DotProduct *bfloat16, *int8;
  } table[ISA_COUNT] = {
#if defined __x86_64__
    [ISA_AVX512_VNNI] = {NULL, &avx512_int8_dots},
    [ISA_AVX512_BF16] = {&avx512_bfloat16_dots, &avx512_int8_dots},
    [ISA_AMX] = {&amx_bfloat16_dots, &amx_int8_dots},
#elif defined __aarch64__
    [ISA_DOTPROD] = {NULL, &neon_int8_dots},
#endif
  };
  return dtype == DT_BFLOAT16 ? table[isa_chosen()].bfloat16
         : dtype == DT_INT8   ? table[isa_chosen()].int8
                              : NULL;
}
