#include "cpu/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/numbers.h"
#include "base/quota.h"
#include "base/text.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define TYPICAL_CACHE (16 << 20)

const char *processor_name(Context *cx) {
  unsigned brand[13] = {0};
#ifdef __x86_64__
  for (unsigned i = 0; i < 3; i++)
    __cpuid(0x80000002 + i, brand[4 * i], brand[4 * i + 1], brand[4 * i + 2], brand[4 * i + 3]);
#endif
  const char *name = (const char *)brand + strspn((const char *)brand, " ");
  size_t length = strlen(name);
  while (length && name[length - 1] == ' ') length--;
  return length ? copy_string(cx, name, length) : "CPU";
}

int64_t cache_bytes(void) {
  FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "re");
  if (!file) return TYPICAL_CACHE;
  char line[32];
  int64_t kilobytes = fgets(line, sizeof line, file) ? strtoll(line, NULL, 10) : 0;
  fclose(file);
  return kilobytes > 0 ? kilobytes << 10 : TYPICAL_CACHE;
}

bool has_few_fill_buffers(void) {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake");
#else
  return false;
#endif
}

int64_t free_memory_bytes(void) {
  int64_t bytes = quota_free_bytes(THIS_SYSTEM, WITH_SWAP);
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (uint64_t)bytes) bytes = (int64_t)limit.rlim_cur;
  return max64(bytes, 1);
}
