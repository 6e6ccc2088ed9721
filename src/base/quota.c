#include "base/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

// The number in place `place` of a file's first line; 0 for a missing file or a word such as "max".
static int64_t read_number(const char *folder, const char *name, int place) {
  char path[PATH_MAX + 32], line[64], *at = line;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  int64_t number = 0;
  if (fgets(line, sizeof line, file))
    for (int i = 0; i <= place; i++) number = strtoll(at, &at, 10);
  fclose(file);
  return number;
}

static int64_t group_cores(const char *folder, bool unified) {
  int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
  if (quota <= 0) return INT64_MAX;
  int64_t period = unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
  return period > 0 ? ceil_div(quota, period) : INT64_MAX;
}

// The number after `key` in a file of one to a line, or 0.
static int64_t read_field(const char *path, const char *key) {
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  int64_t number = 0;
  for (char line[128]; !number && fgets(line, sizeof line, file);)
    if (!strncmp(line, key, strlen(key))) number = strtoll(line + strlen(key), NULL, 10);
  fclose(file);
  return number;
}

static int64_t group_free_bytes(const char *folder, bool unified) {
  int64_t limit = read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
  if (limit <= 0 || limit > INT64_MAX / 2) return INT64_MAX;
  char statistics[PATH_MAX + 32];
  snprintf(statistics, sizeof statistics, "%s/memory.stat", folder);
  int64_t used = read_number(folder, unified ? "memory.current" : "memory.usage_in_bytes", 0);
  int64_t cached = read_field(statistics, unified ? "active_file " : "total_active_file ") +
                   read_field(statistics, unified ? "inactive_file " : "total_inactive_file ");
  return clamp64(limit - used + cached, 0, limit);
}

typedef struct {
  const char *name;
  int64_t (*allowance)(const char *folder, bool unified);
} Controller;

// Cuts `group` short on its way up.
static int64_t least_of_lineage(Controller controller, const char *root, char *group, bool unified) {
  int64_t least = INT64_MAX;
  for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
    *end = '\0';
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, unified ? "" : controller.name, group);
    least = min64(least, controller.allowance(folder, unified));
  }
  return least;
}

static bool lists(char *controllers, const char *name) {
  while (controllers)
    if (!strcmp(strsep(&controllers, ","), name)) return true;
  return false;
}

static int64_t least_allowance(SystemFiles system, Controller controller) {
  int64_t least = INT64_MAX;
  FILE *file = fopen(system.membership, "re");
  if (!file) return least;
  // Lines read "number:controllers:group"; the unified hierarchy lists no controllers.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
    if (!group) continue;
    bool unified = !*controllers;
    if (unified || lists(controllers, controller.name))
      least = min64(least, least_of_lineage(controller, system.groups, group, unified));
  }
  fclose(file);
  return least;
}

int64_t quota_cores(SystemFiles system) { return least_allowance(system, (Controller){"cpu", group_cores}); }

int64_t quota_free_bytes(SystemFiles system, SwapUse swap) {
  int64_t kilobytes = read_field(system.meminfo, "MemAvailable:");
  if (kilobytes && swap == WITH_SWAP) kilobytes += read_field(system.meminfo, "SwapFree:");
  return min64(kilobytes ? kilobytes << 10 : INT64_MAX,
               least_allowance(system, (Controller){"memory", group_free_bytes}));
}
