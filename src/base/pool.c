#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/quota.h"

#define MAX_THREADS 1024
#define STACK_BYTES (4 << 20)
// Steps follow one another within microseconds, and waking a sleeping thread takes tens of them.
#define SPIN_MS 0.3

// Each thread starts on its own run of indices, so that it streams through memory and meets the same data
// in the next step. Then it helps with the others' runs.
typedef struct {
  _Alignas(64) _Atomic int64_t next;
  int64_t end;
} Share;

// The door of a job is one word: how many workers are inside, whether it is open, and the job's number. The
// caller waits only for workers that came in, never for one that the system has not scheduled.
#define DOOR_OPEN (1u << 15)
#define DOOR_INSIDE (DOOR_OPEN - 1)
#define DOOR_NEXT_JOB (1u << 16)

static struct {
  int threads, workers;
  PoolTask *task;
  void *argument;
  _Alignas(64) _Atomic uint64_t door;
  _Alignas(64) _Atomic int sleepers;
  Share shares[MAX_THREADS];
} pool;

static pthread_mutex_t caller_lock = PTHREAD_MUTEX_INITIALIZER, sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

static int allowed_threads(void) {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : MAX_THREADS;
  return (int)min64(cores, quota_cores(THIS_SYSTEM));
}

void pool_set_threads(int threads) {
  pool.threads = (int)clamp64(threads ? threads : allowed_threads(), 1, MAX_THREADS);
}

int pool_threads(void) {
  if (!pool.threads) pool_set_threads(0);
  return pool.threads;
}

// Yields now and then, in case the thread that is waited for needs this core.
static void relax(unsigned turn) {
  if (turn % 256 == 255) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static void work(int thread) {
  for (int i = 0; i < pool.threads; i++) {
    Share *share = &pool.shares[(thread + i) % pool.threads];
    while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
      int64_t index = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
      if (index < share->end) pool.task(pool.argument, index, thread);
    }
  }
}

static bool has_job_after(uint64_t job) { return pool.door / DOOR_NEXT_JOB != job; }

static void await_job_after(uint64_t job) {
  double deadline = clock_ms() + SPIN_MS;
  for (unsigned turn = 1; turn % 64 || clock_ms() < deadline; turn++) {
    if (has_job_after(job)) return;
    relax(turn);
  }
  pthread_mutex_lock(&sleep_lock);
  pool.sleepers++;
  while (!has_job_after(job)) pthread_cond_wait(&wake, &sleep_lock);
  pool.sleepers--;
  pthread_mutex_unlock(&sleep_lock);
}

static void *worker(void *share) {
  int thread = (int)((Share *)share - pool.shares);
  for (uint64_t job = 0;;) {
    await_job_after(job);
    uint64_t door = pool.door;
    while (door & DOOR_OPEN && !atomic_compare_exchange_weak(&pool.door, &door, door + 1)) continue;
    job = door / DOOR_NEXT_JOB;
    if (!(door & DOOR_OPEN)) continue;
    if (thread < pool.threads) work(thread);
    pool.door--;
  }
  return NULL;
}

// If the system refuses a thread, the others take over its share.
static void start_workers(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before); // signals go to the main thread
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  while (pool.workers < pool.threads - 1) {
    pthread_t id;
    pthread_create(&id, &attributes, worker, &pool.shares[++pool.workers]);
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void open_job(int64_t count, PoolTask *task, void *argument) {
  pool.task = task;
  pool.argument = argument;
  int64_t each = count / pool.threads, extra = count % pool.threads, first = 0;
  for (int i = 0; i < pool.threads; i++) {
    atomic_store_explicit(&pool.shares[i].next, first, memory_order_relaxed);
    first += each + (i < extra);
    pool.shares[i].end = first;
  }
  pool.door += DOOR_NEXT_JOB + DOOR_OPEN;
  if (!pool.sleepers) return;
  pthread_mutex_lock(&sleep_lock);
  pthread_cond_broadcast(&wake);
  pthread_mutex_unlock(&sleep_lock);
}

void pool_run(int64_t count, PoolTask *task, void *argument) {
  if (count <= 1 || pool_threads() == 1) {
    for (int64_t index = 0; index < count; index++) task(argument, index, 0);
    return;
  }
  pthread_mutex_lock(&caller_lock);
  if (pool.workers < pool.threads - 1) start_workers();
  open_job(count, task, argument);
  work(0);
  pool.door -= DOOR_OPEN;
  for (unsigned turn = 0; pool.door & DOOR_INSIDE; turn++) relax(turn);
  pthread_mutex_unlock(&caller_lock);
}
