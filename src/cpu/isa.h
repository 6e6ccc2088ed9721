// Instruction sets. A file named *_simd.c is compiled once for each width of vectors, with -O3:
//
//   ISA_DECLARE(RowFunction, scale_row);              in a header; the type may be a struct of functions
//   void ISA_NAME(scale_row)(float *row) { ... }      in the *_simd.c file
//   ISA_PICK(scale_row)(row);                         anywhere: the address of the one for this machine
#pragma once

#include "base/context.h"

#define UNUSED __attribute__((unused))

// Each has all before it. Those after AVX-512, and Arm's, add only dot products: see dots/dots.h.
typedef enum {
  ISA_BASELINE,
#if defined __x86_64__
  ISA_AVX2,
  ISA_AVX512,
  ISA_AVX512_VNNI,
  ISA_AVX512_BF16,
  ISA_AMX,
#elif defined __aarch64__
  ISA_DOTPROD,
#endif
  ISA_COUNT
} Isa;

extern const char *const isa_names[ISA_COUNT];

// The last that this processor has.
Isa isa_supported(void);
// Chooses the one that $MLXRUN_CPU_ISA names, else the fastest. Fails if it is unknown or the processor lacks
// it.
void isa_choose(Context *cx);
Isa isa_chosen(void);
// The LANES of simd.h in the chosen one.
int isa_lanes(void);

#define ISA_PASTE(name, suffix) name##_##suffix
#define ISA_JOIN(name, suffix) ISA_PASTE(name, suffix)
#ifndef ISA_SUFFIX
#define ISA_SUFFIX baseline
#endif
#define ISA_NAME(name) ISA_JOIN(name, ISA_SUFFIX)

#ifdef __x86_64__
#define ISA_DECLARE(Type, name) extern Type name##_baseline, name##_avx2, name##_avx512
#define ISA_PICK(name)                                                                                       \
  (isa_chosen() >= ISA_AVX512 ? &name##_avx512 : isa_chosen() == ISA_AVX2 ? &name##_avx2 : &name##_baseline)
#else
#define ISA_DECLARE(Type, name) extern Type name##_baseline
#define ISA_PICK(name) (&name##_baseline)
#endif
