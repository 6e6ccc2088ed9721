#include "report/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "io/number_text.h"

enum { MOST_RANGES = 8, MOST_NAMES = 6 };
#define PEAK_SLACK 0.1

const char *plan_summary(Context *cx, const Plan *plan, const Device *device) {
  return format_string(cx, "%lld kernel%s on %s (%s); peak memory %s, inputs and outputs %s\n",
                       (long long)plan->launches, plan->launches == 1 ? "" : "s", device->id, device->name,
                       byte_digits(plan->peak_bytes).text, byte_digits(plan->io_bytes).text);
}

const char *step_short_label(Context *cx, const Step *step, size_t most) {
  const char *label = step_label(cx, step);
  size_t length = strlen(label), tail = most / 3;
  return length <= most
             ? label
             : format_string(cx, "%.*s...%s", (int)(most - tail - 3), label, label + length - tail);
}

static int compare_places(const void *a, const void *b) {
  const Loc *first = a, *second = b;
  int by_file = strcmp(first->source->path, second->source->path);
  return by_file ? by_file : (first->line > second->line) - (first->line < second->line);
}

static const char *node_range(Context *cx, Loc first, Loc last) {
  return first.line == last.line ? source_node(first)
                                 : format_string(cx, "%s to %s", source_node(first), source_node(last));
}

const char *step_lines(Context *cx, const Step *step, const Source *home) {
  VEC(Loc) places = {0};
  FOR_EACH (member, &step->members)
    if ((*member)->at.source && (*member)->at.line) PUSH(cx, &places, (*member)->at);
  if (!places.items) return "";
  qsort(places.items, places.count, sizeof *places.items, compare_places);

  if (source_node(places.items[0]) && source_node(places.items[places.count - 1]))
    return node_range(cx, places.items[0], places.items[places.count - 1]);

  Text text = {.cx = cx};
  for (size_t i = 0, ranges = 0; i < places.count; ranges++) {
    if (ranges) text_append(&text, ", ");
    if (ranges == MOST_RANGES) return format_string(cx, "%s...", text_string(&text));
    Loc first = places.items[i], last = first;
    while (i < places.count && places.items[i].source == first.source &&
           places.items[i].line <= last.line + 1)
      last = places.items[i++];
    if (first.source != home) text_printf(&text, "%s:", path_base_name(first.source->path));
    text_printf(&text, last.line > first.line ? "%u-%u" : "%u", first.line, last.line);
  }
  return text_string(&text);
}

const char *step_names(Context *cx, const Step *step) {
  Text text = {.cx = cx};
  Map seen = {0};
  FOR_EACH (member, &step->members) {
    const char *name = (*member)->name;
    if (!name || (*member)->prim == PRIM_INPUT || map_get_name(&seen, name)) continue;
    if (seen.count == MOST_NAMES) return format_string(cx, "%s, ...", text_string(&text));
    text_printf(&text, "%s%s", seen.count ? ", " : "", name);
    map_put_name(cx, &seen, name, &seen);
  }
  return text_string(&text);
}

const Source *graph_source(const Graph *graph) {
  if (!graph->outputs.count) return NULL;
  FOR_EACH (at, &graph->nodes)
    for (const Caller *call = (*at)->caller; call; call = call->outer)
      if (!call->outer && call->at.source) return call->at.source;
  return graph->outputs.items[0].node->at.source;
}

double total_step_ms(const Plan *plan, const double *step_ms) {
  double total = 0;
  for (size_t i = 0; i < plan->steps.count; i++) total += step_ms[i];
  return total;
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

// A plan that fits the cache is not bound by memory at all. Any rate well above its peak shows that the peak
// is not the one that applies, and then the share is unknown.
static double share_of_peak(const Record *record, StepRates rates) {
  const Target *target = &record->device->target;
  double share = ratio(rates.operations_per_second, target->peak_operations_per_second);
  if (record->plan->peak_bytes > target->cache_bytes)
    share = fmax(share, ratio(rates.bytes_per_second, target->peak_bytes_per_second));
  return share > 0 && share <= 1 + PEAK_SLACK ? fmin(share, 1) : NAN;
}

StepRates step_rates(const Record *record, const Step *step, double milliseconds, double total_ms) {
  StepRates rates = {.milliseconds = milliseconds,
                     .share_of_time = ratio(milliseconds, total_ms),
                     .bytes_per_second = ratio((double)step->bytes, milliseconds / 1e3),
                     .operations_per_second = ratio(step->operations, milliseconds / 1e3)};
  rates.share_of_peak = share_of_peak(record, rates);
  return rates;
}
