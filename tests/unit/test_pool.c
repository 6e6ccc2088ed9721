#include "support/test.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "base/pool.h"
#include "base/quota.h"
#include "base/text.h"

#define THREADS 5
#define MAX_TASKS 100

typedef struct {
  atomic_int visits[MAX_TASKS], running[THREADS], clashes;
} Tally;

static void tally(void *argument, int64_t index, int thread) {
  Tally *t = argument;
  t->clashes += t->running[thread]++ != 0;
  t->visits[index]++;
  if (index % 50 == 0) sched_yield();
  t->running[thread]--;
}

TEST(each_task_runs_once_and_no_two_share_a_thread_number) {
  pool_set_threads(THREADS);
  for (int count = 0; count <= MAX_TASKS; count++) {
    Tally t = {0};
    pool_run(count, tally, &t);
    for (int i = 0; i < MAX_TASKS; i++) assert_int_equal(t.visits[i], i < count);
    assert_int_equal(t.clashes, 0);
  }
}

static void meet(void *argument, __attribute__((unused)) int64_t index, __attribute__((unused)) int thread) {
  pthread_barrier_wait(argument);
}

// The barrier opens only if all the tasks run at once.
TEST(sleeping_threads_wake_for_the_next_job) {
  pool_set_threads(THREADS);
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int round = 0; round < 3; round++) {
    pool_run(THREADS, meet, &barrier);
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
  }
  assert_int_equal(pthread_barrier_destroy(&barrier), 0);
}

static void note_thread(void *id, __attribute__((unused)) int64_t index, __attribute__((unused)) int thread) {
  *(pthread_t *)id = pthread_self();
}

TEST(a_single_task_stays_on_the_caller) {
  pthread_t id;
  pool_run(1, note_thread, &id);
  assert_true(pthread_equal(id, pthread_self()));
}

TEST(the_default_follows_the_affinity_mask) {
  cpu_set_t before, one;
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  pool_set_threads(0);
  sched_setaffinity(0, sizeof before, &before);
  assert_int_equal(pool_threads(), 1);
}

static void remove_path(void *path) { remove(path); }

// Makes a file, or a folder if there is no text.
static char *make(Context *cx, const char *root, const char *name, const char *text) {
  char *path = format_string(cx, "%s/%s", root, name);
  context_defer(cx, remove_path, path);
  if (!text) {
    assert_int_equal(mkdir(path, 0700), 0);
    return path;
  }
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fputs(text, file);
  fclose(file);
  return path;
}

static char *make_root(Context *cx) {
  char *root = mkdtemp(format_string(cx, "%s/quota-XXXXXX", P_tmpdir));
  assert_non_null(root);
  context_defer(cx, remove_path, root);
  return root;
}

TEST(the_tightest_quota_of_a_group_and_its_ancestors_counts) {
  char *root = make_root(cx), *membership = make(cx, root, "cgroup", "0::/pod/job\n");
  make(cx, root, "pod", NULL);
  make(cx, root, "pod/job", NULL);
  make(cx, root, "pod/job/cpu.max", "max 100000\n");
  assert_int_equal(quota_cores((SystemFiles){membership, root, NULL}), INT64_MAX);
  make(cx, root, "cpu.max", "800000 100000\n");
  make(cx, root, "pod/cpu.max", "250000 100000\n");
  assert_int_equal(quota_cores((SystemFiles){membership, root, NULL}), 3);
}

TEST(the_older_hierarchy_has_quotas_too) {
  char *root = make_root(cx), *membership = make(cx, root, "cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n");
  make(cx, root, "cpu", NULL);
  make(cx, root, "cpu/cpu.cfs_quota_us", "200000\n");
  make(cx, root, "cpu/cpu.cfs_period_us", "100000\n");
  assert_int_equal(quota_cores((SystemFiles){membership, root, NULL}), 2);
}

#define MEMINFO                                                                                              \
  "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 4000 kB\nSwapTotal: 800 kB\nSwapFree: 500 kB\n"

TEST(free_memory_is_what_the_machine_and_each_group_have_left) {
  char *root = make_root(cx);
  SystemFiles system = {make(cx, root, "cgroup", "0::/pod\n"), root, make(cx, root, "meminfo", MEMINFO)};
  make(cx, root, "pod", NULL);
  make(cx, root, "pod/memory.max", "max\n");
  assert_int_equal(quota_free_bytes(system, WITH_SWAP), 4500 << 10);
  assert_int_equal(quota_free_bytes(system, WITHOUT_SWAP), 4000 << 10);
  make(cx, root, "memory.max", "1000\n");
  make(cx, root, "memory.current", "900\n");
  make(cx, root, "memory.stat", "anon 500\nfile 400\ninactive_file 300\nactive_file 20\n");
  assert_int_equal(quota_free_bytes(system, WITH_SWAP), 420);
}

TEST(the_older_hierarchy_limits_memory_too) {
  char *root = make_root(cx);
  SystemFiles system = {make(cx, root, "cgroup", "4:memory:/docker/1\n"), root,
                        make(cx, root, "meminfo", MEMINFO)};
  make(cx, root, "memory", NULL);
  make(cx, root, "memory/memory.limit_in_bytes", "1000\n");
  make(cx, root, "memory/memory.usage_in_bytes", "900\n");
  make(cx, root, "memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 20\n");
  assert_int_equal(quota_free_bytes(system, WITH_SWAP), 420);
}
