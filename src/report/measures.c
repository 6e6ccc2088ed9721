#include "report/measures.h"

#include "base/console.h"
#include "io/number_text.h"
#include "report/steps.h"
#include "report/table.h"

void print_loop_summary(const Record *record) {
  console_printf("%lld step%s in %s: %.1f steps/s\n", (long long)record->loop_steps,
                 record->loop_steps == 1 ? "" : "s", time_digits(record->loop_ms).text,
                 1e3 * (double)record->loop_steps / record->loop_ms);
}

void print_bench(Context *cx, const Record *record) {
  const Timing *timing = &record->bench;
  static const double percentiles[] = {50, 0, 90, 95, 99, 100};
  Table table = {.cx = cx, .alignment = "rrrrrrrrrr"};
  TABLE_ROW(&table, "runs", "median", "min", "p90", "p95", "p99", "max", "mean", "spread", "I/O GB/s");
  table_cell(&table, "%d", timing->count);
  for (size_t i = 0; i < COUNT_OF(percentiles); i++)
    table_cell(&table, "%s", time_digits(timing_percentile(timing, percentiles[i])).text);
  table_cell(&table, "%s", time_digits(timing_mean(timing)).text);
  table_cell(&table, "%.1f%%", 100 * timing_spread(timing));
  double median = timing_median(timing);
  table_cell(&table, "%.1f", median > 0 ? (double)record->plan->io_bytes / median / 1e6 : 0);
  console_printf("%s%s", plan_summary(cx, record->plan, record->device), table_text(&table));
  if (timing_is_noisy(timing))
    console_warning(cx, "the timing is noisy: the middle half of the runs spans %.0f%% of the median",
                    100 * timing_spread(timing));
}
