// tests/plans has the plans of the benchmark workloads, so that any change of fusion shows in a diff. With
// REWRITE set, these tests write them.
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/sink.h"
#include "io/number_text.h"
#include "read/read.h"
#include "support/test.h"

typedef struct {
  const char *text;
  int count;
} Tally;
typedef VEC(Tally) Tallies;

static void tally(Context *cx, Tallies *tallies, const char *text) {
  FOR_EACH (each, tallies) {
    if (strcmp(each->text, text) != 0) continue;
    each->count++;
    return;
  }
  PUSH(cx, tallies, (Tally){text, 1});
}

static int compare_texts(const void *a, const void *b) {
  return strcmp(((const Tally *)a)->text, ((const Tally *)b)->text);
}

// "Add*2 Matmul -> float32[4, 8]": what it computes, views aside, and what it stores. The names are sorted,
// as the order of nodes depends on that in which the C compiler evaluates arguments.
static const char *step_line(Context *cx, const Plan *plan, const Step *step) {
  Tallies members = {0}, stores = {0};
  FOR_EACH (member, &step->members)
    if (node_kind(*member) != KIND_VIEW && node_kind(*member) != KIND_SOURCE)
      tally(cx, &members, node_label(*member));
  FOR_EACH (id, &step->writes) {
    const Node *node = plan->buffers.items[*id].node;
    if (*id != step->workspace)
      tally(cx, &stores, node && !node->result_count ? type_text(cx, node->dtype, node->shape) : "partials");
  }
  if (!members.count) tally(cx, &members, "Copy");
  qsort(members.items, members.count, sizeof *members.items, compare_texts);
  tally(cx, &members, "->");
  FOR_EACH (store, &stores) PUSH(cx, &members, *store);
  Text text = {.cx = cx};
  FOR_EACH (each, &members) text_printf(&text, each->count > 1 ? " %s*%d" : " %s", each->text, each->count);
  return text_string(&text);
}

static const Graph *read_workload(Context *cx, const Json *workload, const Json *sizes) {
  VEC(Setting) settings = {0};
  for (size_t i = 0; sizes && i < sizes->count; i++) {
    const Json *size = &sizes->items[i];
    const char *value =
        size->kind == JSON_STRING ? size->string : format_string(cx, "%lld", (long long)size->integer);
    PUSH(cx, &settings, (Setting){size->key, value});
  }
  const Json *file = json_member(workload, "file");
  const char *path = format_string(cx, "bench/graphs/%s.mlxg", file ? file->string : workload->key);
  return read_graph(cx, path, (ReadOptions){.settings = settings.items, .setting_count = settings.count})
      .graph;
}

static void append_plan(Text *text, const char *name, const Plan *plan) {
  Tallies lines = {0};
  int64_t bytes = 0;
  FOR_EACH (step, &plan->steps) {
    tally(text->cx, &lines, step_line(text->cx, plan, step));
    bytes += step->bytes;
  }
  text_printf(text, "%s: %zu step%s, %s moved\n", name, plan->steps.count, plan->steps.count == 1 ? "" : "s",
              byte_digits(bytes).text);
  FOR_EACH (line, &lines) text_printf(text, "%5d%s\n", line->count, line->text);
}

static void compare_with_file(Context *cx, const char *path, const char *text) {
  if (getenv("REWRITE")) file_write_string(cx, path, text);
  Bytes file = file_read(cx, path, NOWHERE);
  const char *kept = copy_string(cx, (const char *)file.bytes, file.size);
  size_t line = 0, at = 0;
  for (; text[at] && text[at] == kept[at]; at++)
    if (text[at] == '\n') line = at + 1;
  if (text[at] != kept[at])
    fail_msg("%s has\n%.*s\nbut the plan has\n%.*s\nRun `make plans`, and read the diff.", path,
             (int)strcspn(kept + line, "\n"), kept + line, (int)strcspn(text + line, "\n"), text + line);
}

static void check_plans(Context *cx, Device *device, const char *path) {
  bool is_cpu = device->backend == &cpu_backend;
  Bytes file = file_read(cx, "bench/suite.json", NOWHERE);
  Source source = {.path = "bench/suite.json",
                   .text = copy_string(cx, (const char *)file.bytes, file.size),
                   .size = file.size};
  const Json *suite = json_parse(cx, &source);
  Text text = {.cx = cx};
  for (const Json *workload = suite->items; workload < suite->items + suite->count; workload++) {
    const Json *sizes = json_member(workload, is_cpu ? "cpu_sizes" : "cuda_sizes");
    if (sizes || !is_cpu)
      append_plan(&text, workload->key,
                  compile(cx, read_workload(cx, workload, sizes), device, (CompileOptions){0}));
  }
  compare_with_file(cx, path, text_string(&text));
}

// Every machine has the baseline instruction set. The target's figures are those of eight cores with AVX2.
TEST(the_plans_for_a_cpu_are_those_kept) {
  setenv("MLXRUN_CPU_ISA", "baseline", true);
  pool_set_threads(8);
  Device *cpu = open_cpu(cx);
  cpu->target.cache_bytes = 32 << 20;
  cpu->target.operations_per_byte = 1;
  cpu->target.has_fma = true;
  check_plans(cx, cpu, "tests/plans/cpu.txt");
}

#if HAVE_CUDA
TEST(the_plans_for_an_h200_are_those_kept) {
  unsetenv("MLXRUN_CUDA_TACTIC");
  check_plans(cx, cuda_backend.open(cx, (DeviceOptions){.arch = "sm_90"}), "tests/plans/sm_90.txt");
}
#endif
