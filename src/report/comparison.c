#include "report/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/number_text.h"
#include "report/table.h"

#define LOPSIDED_ERROR 0.25 // from this share of a ratio, its interval is shown by its ends

static Estimate median_of(const Timing *timing) {
  return (Estimate){timing_median(timing), timing_median_bound(timing, -1), timing_median_bound(timing, 1)};
}

// The two are independent, so their relative errors add in quadrature.
static Estimate ratio_of(Estimate a, Estimate b) {
  double ratio = a.value / b.value;
  return (Estimate){ratio, ratio / exp(hypot(log(a.value / a.low), log(b.high / b.value))),
                    ratio * exp(hypot(log(a.high / a.value), log(b.value / b.low)))};
}

void comparison_add(Comparison *c, const Run *run, const Record *record, const Timing *baseline) {
  const Timing *timing = &record->bench;
  ComparedRow last = c->rows.count ? c->rows.items[c->rows.count - 1] : (ComparedRow){.run = run};
  c->device = format_string(c->cx, "%s (%s)", record->device->id, record->device->name);
  c->has_several_graphs |= last.run->path != run->path;
  ComparedRow row = {run,
                     median_of(timing),
                     baseline ? median_of(baseline) : (Estimate){0},
                     timing_percentile(timing, 0),
                     timing_percentile(timing, 95),
                     timing_spread(timing),
                     timing->count,
                     record->plan->launches,
                     record->plan->peak_bytes,
                     last.run->swept == run->swept ? last.reference : c->rows.count};
  PUSH(c->cx, &c->rows, row);
}

// To the first graph at the same params, or with one graph to its first run.
static Estimate row_ratio(const Comparison *c, const ComparedRow *row) {
  const ComparedRow *reference = &c->rows.items[c->has_several_graphs ? row->reference : 0];
  return row == reference ? (Estimate){1, 1, 1} : ratio_of(row->median_ms, reference->median_ms);
}

static bool has_baseline(const Comparison *c) { return c->rows.items[0].baseline_ms.value > 0; }

// Its first columns are the graph and the swept params, and `headings` those of the numbers.
static Table start_table(const Comparison *c, const char *const *headings, size_t count) {
  const Run *run = c->rows.items[0].run;
  char *alignment =
      memset(NEW_ARRAY(c->cx, char, run->swept_count + count + 2), 'r', run->swept_count + count + 1);
  *alignment = 'l';
  Table table = {.cx = c->cx, .alignment = alignment};
  table_cell(&table, "graph");
  for (size_t i = 0; i < run->swept_count; i++) table_cell(&table, "%s", run->swept[i].name);
  for (size_t i = 0; i < count; i++) table_cell(&table, "%s", headings[i]);
  return table;
}

static void start_row(Table *table, const Run *run) {
  table_cell(table, "%s", run->path);
  for (size_t i = 0; i < run->swept_count; i++) table_cell(table, "%s", run->swept[i].value);
}

static void add_ratio(Table *table, Estimate ratio) {
  double error = fmax(ratio.high - ratio.value, ratio.value - ratio.low);
  int decimals = (int)fmin(fmax(0, 2 - floor(log10(ratio.value))), 12);
  if (error == 0)
    table_cell(table, "%.*f", decimals, ratio.value);
  else if (error < LOPSIDED_ERROR * ratio.value)
    table_cell(table, "%.*f ± %.*f", decimals, ratio.value, decimals, error);
  else
    table_cell(table, "%.*f (%.*f to %.*f)", decimals, ratio.value, decimals, ratio.low, decimals,
               ratio.high);
}

static Table table_for_people(const Comparison *c) {
  static const char *const headings[] = {"median", "spread", "runs",       "kernels",
                                         "memory", "ratio",  "to baseline"};
  Table table = start_table(c, headings, COUNT_OF(headings) - !has_baseline(c));
  FOR_EACH (row, &c->rows) {
    start_row(&table, row->run);
    table_cell(&table, "%s", time_digits(row->median_ms.value).text);
    table_cell(&table, "%.1f%%", 100 * row->spread);
    table_cell(&table, "%d", row->samples);
    table_cell(&table, "%lld", (long long)row->kernels);
    table_cell(&table, "%s", byte_digits(row->peak_bytes).text);
    add_ratio(&table, row_ratio(c, row));
    if (has_baseline(c)) add_ratio(&table, ratio_of(row->median_ms, row->baseline_ms));
  }
  return table;
}

static Table table_for_programs(const Comparison *c) {
  static const char *const headings[] = {"median_ms", "median_low_ms", "median_high_ms", "min_ms",
                                         "p95_ms",    "runs",          "kernels",        "peak_bytes",
                                         "ratio",     "ratio_low",     "ratio_high",     "baseline_ms"};
  Table table = start_table(c, headings, COUNT_OF(headings) - !has_baseline(c));
  FOR_EACH (row, &c->rows) {
    start_row(&table, row->run);
    Estimate ratio = row_ratio(c, row);
    const double times[] = {row->median_ms.value, row->median_ms.low, row->median_ms.high, row->min_ms,
                            row->p95_ms},
                 ratios[] = {ratio.value, ratio.low, ratio.high};
    for (size_t i = 0; i < COUNT_OF(times); i++) table_cell(&table, "%.6g", times[i]);
    table_cell(&table, "%d", row->samples);
    table_cell(&table, "%lld", (long long)row->kernels);
    table_cell(&table, "%lld", (long long)row->peak_bytes);
    for (size_t i = 0; i < COUNT_OF(ratios); i++) table_cell(&table, "%.4g", ratios[i]);
    if (has_baseline(c)) table_cell(&table, "%.6g", row->baseline_ms.value);
  }
  return table;
}

const char *comparison_text(const Comparison *c) {
  Table table = table_for_people(c);
  return format_string(
      c->cx, "%sOn %s. A ratio is of time, to the first %s, with its 99%% confidence interval.\n",
      table_text(&table), c->device,
      c->has_several_graphs && c->rows.items[0].run->swept_count ? "graph at those params" : "row");
}

const char *comparison_file(const Comparison *c, bool is_markdown) {
  Table table = is_markdown ? table_for_people(c) : table_for_programs(c);
  return is_markdown ? table_markdown(&table) : table_csv(&table);
}
