#include "cpu/isa.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

#if defined __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const isa_names[ISA_COUNT] = {"baseline", "avx2", "avx512", "avx512_vnni", "avx512_bf16", "amx"};

// Linux keeps the tiles from a process that has not asked for them.
static bool has_amx(void) {
  enum { BF16 = 1 << 22, TILE = 1 << 24, INT8 = 1 << 25, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  unsigned eax, ebx, ecx, edx;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  return !(~edx & (BF16 | TILE | INT8)) && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

Isa isa_supported(void) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return ISA_BASELINE;
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512cd"))
    return ISA_AVX2;
  if (!__builtin_cpu_supports("avx512vnni")) return ISA_AVX512;
  if (!__builtin_cpu_supports("avx512bf16")) return ISA_AVX512_VNNI;
  return has_amx() ? ISA_AMX : ISA_AVX512_BF16;
}

int isa_lanes(void) { return isa_chosen() >= ISA_AVX512 ? 16 : isa_chosen() == ISA_AVX2 ? 8 : 4; }

#elif defined __aarch64__
#include <sys/auxv.h>

const char *const isa_names[ISA_COUNT] = {"baseline", "dotprod"};
Isa isa_supported(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? ISA_DOTPROD : ISA_BASELINE; }
int isa_lanes(void) { return 4; }

#else

const char *const isa_names[ISA_COUNT] = {"baseline"};
Isa isa_supported(void) { return ISA_BASELINE; }
int isa_lanes(void) { return 4; }

#endif

static Isa chosen;

static Isa usual_choice(Isa best) {
#ifdef __x86_64__
  // Intel's VDPBF16PS does half the work of its FMAs in the same time.
  if (best == ISA_AVX512_BF16 && __builtin_cpu_is("intel")) return ISA_AVX512_VNNI;
#endif
  return best;
}

static const char *list_names(Context *cx) {
  Text text = {.cx = cx};
  for (Isa isa = 0; isa < ISA_COUNT; isa++)
    text_printf(&text, "%s%s", !isa ? "" : isa + 1 < ISA_COUNT ? ", " : " or ", isa_names[isa]);
  return text_string(&text);
}

void isa_choose(Context *cx) {
  Isa best = isa_supported();
  chosen = usual_choice(best);
  const char *name = getenv("MLXRUN_CPU_ISA");
  if (!name || !*name) return;
  Isa forced = ISA_BASELINE;
  while (forced < ISA_COUNT && strcasecmp(name, isa_names[forced]) != 0) forced++;
  if (forced == ISA_COUNT) fail(cx, (Loc){0}, "MLXRUN_CPU_ISA must be %s", list_names(cx));
  if (forced > best)
    fail_machine(cx, "MLXRUN_CPU_ISA asks for %s, which this processor lacks", isa_names[forced]);
  chosen = forced;
}

Isa isa_chosen(void) { return chosen; }
