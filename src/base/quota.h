// What the machine and a container's control groups leave to this process.
#pragma once

#include <stdint.h>

typedef struct {
  const char *membership; // the file that lists the process's control groups
  const char *groups;     // where they are mounted
  const char *meminfo;
} SystemFiles;

#define THIS_SYSTEM ((SystemFiles){"/proc/self/cgroup", "/sys/fs/cgroup", "/proc/meminfo"})

// The cores' worth of time, rounded up, that the groups and their ancestors allow, or INT64_MAX.
int64_t quota_cores(SystemFiles system);

// Smaller requests are not worth reading the files for.
#define LEAST_CHECKED_BYTES (16 << 20)

typedef enum { WITHOUT_SWAP, WITH_SWAP } SwapUse;

// The bytes that can still be filled before the kernel kills a process, or INT64_MAX if unknown. The page
// cache counts as free. Swap only counts towards the machine's share, not a group's.
int64_t quota_free_bytes(SystemFiles system, SwapUse swap);
