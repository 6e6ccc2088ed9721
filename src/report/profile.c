#include <stdlib.h>

#include "base/console.h"
#include "io/number_text.h"
#include "report/kernels.h"
#include "report/measures.h"
#include "report/steps.h"
#include "report/table.h"

#define MOST_ROWS 24

typedef struct {
  const KernelGroup *group; // NULL for a kind of work
  WorkKind kind;
  size_t count;
  double milliseconds;
} Row;

static int slowest_first(const void *a, const void *b) {
  double first = ((const Row *)a)->milliseconds, second = ((const Row *)b)->milliseconds;
  return (first < second) - (first > second);
}

static void add_to(Row *sum, const Row *part) {
  sum->count += part->count;
  sum->milliseconds += part->milliseconds;
}

static void add_times(Table *table, const Row *row, double total_ms) {
  table_cell(table, "%zu", row->count);
  table_cell(table, "%s", time_digits(row->milliseconds).text);
  table_cell(table, "%.1f%%", total_ms > 0 ? 100 * row->milliseconds / total_ms : 0);
}

static void add_kernels(Table *table, const Record *record, const Row *row, double total_ms) {
  const KernelGroup *group = row->group;
  const Step *step = &record->plan->steps.items[group->steps.items[0]];
  StepRates rates = step_rates(record, step, row->milliseconds / (double)row->count, total_ms);
  table_cell(table, "%d", group->steps.items[0]);
  add_times(table, row, total_ms);
  table_cell(table, "%s", byte_digits(step->bytes).text);
  table_cell(table, "%.1f", rates.bytes_per_second / 1e9);
  table_cell(table, "%.1f", rates.operations_per_second / 1e9);
  table_cell(table, rates.share_of_peak > 0 ? "%.0f%%" : "-", 100 * rates.share_of_peak);
  table_cell(table, "%s", group->ops);
  table_cell(table, "%s", group->result);
  table_cell(table, "%s", group->place);
}

static void add_sum(Table *table, const Row *row, double total_ms, const char *what) {
  table_cell(table, "%s", "");
  add_times(table, row, total_ms);
  for (const char *const *cell = (const char *const[]){"", "", "", "", what, "", "", NULL}; *cell; cell++)
    table_cell(table, "%s", *cell);
}

void print_profile(Context *cx, const Record *record) {
  KernelGroups kernels = group_kernels(cx, record->plan);
  Row *rows = NEW_ARRAY(cx, Row, kernels.groups.count), kinds[WORK_KIND_COUNT] = {0}, all = {0}, rest = {0};
  size_t count = 0;
  FOR_EACH (group, &kernels.groups) {
    if ((*group)->steps.items[0] < record->plan->hoisted_count) continue;
    Row row = {*group, (*group)->kind, (*group)->steps.count, 0};
    FOR_EACH (id, &(*group)->steps) row.milliseconds += record->step_ms[*id];
    kinds[row.kind].kind = row.kind;
    add_to(&kinds[row.kind], &row);
    add_to(&all, &row);
    rows[count++] = row;
  }
  qsort(rows, count, sizeof *rows, slowest_first);
  qsort(kinds, WORK_KIND_COUNT, sizeof *kinds, slowest_first);

  Table table = {.cx = cx, .alignment = "rrrrrrrrlll"};
  TABLE_ROW(&table, "#", "count", "time", "share", "bytes", "GB/s", "GFLOP/s", "of peak", "kernel", "result",
            "lines");
  for (size_t i = 0; i < count; i++) {
    if (i < MOST_ROWS || count == MOST_ROWS + 1)
      add_kernels(&table, record, &rows[i], all.milliseconds);
    else
      add_to(&rest, &rows[i]);
  }
  if (rest.count) add_sum(&table, &rest, all.milliseconds, "the rest, which --report lists");
  TABLE_ROW(&table, "", "", "", "", "", "", "", "", "", "", "");
  for (const Row *kind = kinds; kind < kinds + WORK_KIND_COUNT; kind++)
    if (kind->count) add_sum(&table, kind, all.milliseconds, work_kind_names[kind->kind]);
  add_sum(&table, &all, all.milliseconds, "all");
  console_printf("%s", table_text(&table));
}
