// Compares random graphs with the reference interpreter, and shrinks those that differ. Graphs run in child
// processes, many to each, so that a crash or a hang is a finding like any other.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/text.h"
#include "random/script.h"
#include "support/agreement.h"

#define SECONDS_PER_GRAPH 120
#define TACTIC "MLXRUN_CUDA_TACTIC"
#define SIM_ARCH "MLXRUN_SIM_ARCH"

static const char usage[] =
    "usage: random [options] [GRAPH.mlxg]\n"
    "  --seed N, --count N  the first seed (0), and how many graphs (100)\n"
    "  --device cpu|cuda    cpu runs each fused, unfused and with some passes off; cuda runs it fused\n"
    "  --layers PERCENT     how many of the graphs are built around a large matrix product (25)\n"
    "  --elements N         keep arrays to about this size\n"
    "  --threads N          of the CPU\n"
    "  --failures N         stop after this many (5)\n"
    "  --no-shrink          show failing graphs as they are\n"
    "  --print              show the graphs and what the reader refused, and run nothing\n"
    "On cuda, the seed chooses " TACTIC " and " SIM_ARCH " unless they are set.\n"
    "To check a failing graph again, give its --seed too.\n";

// In memory that is shared with the children.
typedef struct {
  int64_t seed; // of the graph that is running
  int64_t skipped;
  Coverage coverage;
  char finding[sizeof((Error){0}).message];
} Progress;

typedef struct {
  int64_t seed, count, failures;
  ScriptOptions scripts;
  bool on_gpu, shrinks, prints, varies_tactic, varies_arch;
  const char *path;
  Progress *progress;
  int failure; // how the graph that is being shrunk ended
} Run;

typedef struct {
  const Run *run;
  const char *text; // the one graph to check, or NULL for the seeds that are left
  Context device_cx, cx;
  Device *device;
  bool differs; // rather than being refused
} Child;

static void check_graph(void *argument) {
  Child *child = argument;
  const Run *run = child->run;
  Context *cx = &child->cx;
  const char *text = child->text;
  if (!text) {
    Script script = script_generate(cx, (uint64_t)run->progress->seed, run->scripts);
    text = script_text(cx, &script);
  }
  // An odd multiplier spreads the seeds over the sets of passes.
  uint32_t some_passes = (uint32_t)(run->progress->seed * 0x9E3779B1 >> 7) & ALL_PASSES;
  bool loops = strstr(text, "'next.") != NULL;
  const CompileOptions ways[] = {{.feedback = loops && run->on_gpu},
                                 {.disabled = ALL_PASSES},
                                 {.disabled = some_passes, .feedback = loops},
                                 {.feedback = true}};
  size_t count = run->on_gpu ? 1 : COUNT_OF(ways) - !loops;
  const char *finding = find_disagreement(cx, graph_from_text(cx, "%s", text), child->device, ways, count,
                                          &run->progress->coverage);
  child->differs = finding != NULL;
  if (finding) fail(cx, NOWHERE, "%s", finding);
}

// Half of the seeds take tiles by chance. sm_75 has no tensor cores for us, sm_86 has mma.sync, and sm_90
// wgmma.
static void vary_gpu(Context *cx, const Run *run) {
  static const char *const archs[] = {"75", "86", "90"};
  uint64_t seed = (uint64_t)run->progress->seed;
  if (run->varies_arch) setenv(SIM_ARCH, archs[seed / 2 % COUNT_OF(archs)], true);
  if (run->varies_tactic) unsetenv(TACTIC);
  if (run->varies_tactic && seed % 2)
    setenv(TACTIC, format_string(cx, "seed=%llu", (unsigned long long)seed), true);
}

// A device remembers its tactics, so each graph has its own.
static void open_device(void *argument) {
  Child *child = argument;
  if (child->run->on_gpu) vary_gpu(&child->device_cx, child->run);
  child->device = child->run->on_gpu ? open_gpu(&child->device_cx) : open_cpu(&child->device_cx);
}

static Status child_main(Child *child) {
  const Run *run = child->run;
  Progress *progress = run->progress;
  bool agrees;
  do {
    alarm(SECONDS_PER_GRAPH);
    child->cx = child->device_cx = (Context){0};
    if (!attempt(&child->device_cx, open_device, child)) {
      fprintf(stderr, "random: %s\n", child->device_cx.error.message);
      return STATUS_MACHINE;
    }
    agrees = attempt(&child->cx, check_graph, child);
    context_release(&child->cx);
    context_release(&child->device_cx);
    // The simulated device has no cuFFT.
    bool is_library_absent = !agrees && run->on_gpu && strstr(child->cx.error.message, "which did not load");
    progress->skipped += is_library_absent;
    agrees |= is_library_absent;
  } while (agrees && !child->text && ++progress->seed < run->seed + run->count);
  if (agrees) return STATUS_OK;
  memcpy(progress->finding, child->cx.error.message, sizeof progress->finding);
  return child->differs ? STATUS_MISMATCH : STATUS_BAD_INPUT;
}

// The child's wait status, which tells wrong results, errors and signals apart. Unless it is 0, the finding
// is in the run's progress.
static int run_in_child(const Run *run, const char *text, bool is_quiet) {
  char *finding = run->progress->finding;
  *finding = '\0';
  fflush(NULL);
  pid_t pid = fork();
  if (pid == 0) {
    if (is_quiet && !freopen("/dev/null", "w", stderr)) exit(STATUS_MACHINE);
    exit((int)child_main(&(Child){.run = run, .text = text}));
  }
  int status;
  if (pid < 0 || waitpid(pid, &status, 0) < 0 || (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_MACHINE))
    exit(STATUS_MACHINE);
  if (status && !*finding)
    snprintf(finding, sizeof run->progress->finding, "%s",
             WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process failed");
  return status;
}

// In the same way: an edit that only spoils an index is no smaller case of a wrong result.
static bool still_fails(void *argument, const char *text) {
  const Run *run = argument;
  return run_in_child(run, text, true) == run->failure;
}

static void show_failure(Context *cx, Run *run) {
  Coverage before = run->progress->coverage;
  Script script = script_generate(cx, (uint64_t)run->progress->seed, run->scripts);
  if (run->shrinks) {
    fprintf(stderr, "random: shrinking seed %lld\n", (long long)run->progress->seed);
    script = script_shrink(cx, script, still_fails, run);
    if (!run_in_child(run, script_text(cx, &script), false))
      puts("# this failed once, but not when it ran again alone");
  }
  printf("# seed %lld: %s\n%s\n", (long long)run->progress->seed, run->progress->finding,
         script_text(cx, &script));
  run->progress->coverage = before;
}

static Status check_seeds(Context *cx, Run *run) {
  Progress *progress = run->progress;
  int64_t failures = 0;
  while (progress->seed < run->seed + run->count && failures < run->failures) {
    run->failure = run_in_child(run, NULL, false);
    if (!run->failure) break;
    show_failure(cx, run);
    failures++;
    progress->seed++;
  }
  printf(
      "%lld graphs, %lld failed, %lld lacked a library; %lld of their %lld outputs had elements with a definite value\n",
      (long long)(progress->seed - run->seed), (long long)failures, (long long)progress->skipped,
      (long long)progress->coverage.checked_outputs, (long long)progress->coverage.outputs);
  return failures ? STATUS_MISMATCH : STATUS_OK;
}

static Status check_file(Context *cx, const Run *run) {
  Bytes file = file_read(cx, run->path, NOWHERE);
  bool agrees = !run_in_child(run, copy_string(cx, (const char *)file.bytes, file.size), false);
  puts(agrees ? "it agrees with the reference" : run->progress->finding);
  return agrees ? STATUS_OK : STATUS_MISMATCH;
}

static Status print_graphs(Context *cx, const Run *run) {
  for (int64_t seed = run->seed; seed < run->seed + run->count; seed++) {
    Script script = script_generate(cx, (uint64_t)seed, run->scripts);
    printf("# seed %lld\n%s\n", (long long)seed, script_text(cx, &script));
  }
  return STATUS_OK;
}

static bool parse_options(int argc, char **argv, Run *run) {
  static const struct option options[] = {
      {"seed", required_argument, NULL, 's'},     {"count", required_argument, NULL, 'c'},
      {"device", required_argument, NULL, 'd'},   {"elements", required_argument, NULL, 'e'},
      {"layers", required_argument, NULL, 'l'},   {"threads", required_argument, NULL, 't'},
      {"failures", required_argument, NULL, 'f'}, {"no-shrink", no_argument, NULL, 'n'},
      {"print", no_argument, NULL, 'p'},          {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    int64_t number = optarg ? strtoll(optarg, NULL, 10) : 0;
    switch (option) {
    case 's': run->seed = number; break;
    case 'c': run->count = number; break;
    case 'd': run->on_gpu = optarg && !strcmp(optarg, "cuda"); break;
    case 'e': run->scripts.most_elements = number; break;
    case 'l': run->scripts.layer_percent = (int)number; break;
    case 't': pool_set_threads((int)number); break;
    case 'f': run->failures = number; break;
    case 'n': run->shrinks = false; break;
    case 'p': run->prints = run->scripts.shows_refusals = true; break;
    default: return false;
    }
  }
  run->path = argv[optind];
  return run->count > 0 && run->scripts.most_elements > 0 && run->failures > 0;
}

typedef struct {
  Context cx;
  Run run;
  Status status;
} Job;

static void run_job(void *argument) {
  Job *job = argument;
  Run *run = &job->run;
  run->progress = mmap(NULL, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (run->progress == MAP_FAILED) fail_machine(&job->cx, "out of memory");
  run->progress->seed = run->seed;
  job->status = run->prints ? print_graphs(&job->cx, run)
                : run->path ? check_file(&job->cx, run)
                            : check_seeds(&job->cx, run);
}

int main(int argc, char **argv) {
  Job job = {.run = {.count = 100,
                     .failures = 5,
                     .scripts = {INT64_MAX, 25},
                     .shrinks = true,
                     .varies_tactic = !getenv(TACTIC),
                     .varies_arch = !getenv(SIM_ARCH)}};
  setenv("MLXRUN_VERIFY_PASSES", "1", false);
  if (!parse_options(argc, argv, &job.run)) {
    fputs(usage, stderr);
    return STATUS_BAD_INPUT;
  }
  if (!attempt(&job.cx, run_job, &job)) {
    fprintf(stderr, "random: %s\n", job.cx.error.message);
    job.status = job.cx.error.status;
  }
  context_release(&job.cx);
  return (int)job.status;
}
