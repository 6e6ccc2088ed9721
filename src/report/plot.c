// A comparison as a chart: a line for each graph over the first swept param that is a number, or else bars.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/quote.h"
#include "io/number_text.h"
#include "report/comparison.h"

enum { WIDTH = 720, LEFT = 76, RIGHT = 30, TOP = 50, CHART_HEIGHT = 300, ROW_HEIGHT = 22, LETTER_WIDTH = 7 };
#define LOGARITHMIC_RANGE 8 // from this ratio of its ends, an axis is logarithmic
#define GRID "stroke=\"#e2e8f0\""

// Okabe and Ito's, which the colour-blind tell apart.
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};

typedef struct {
  double least, most;
  bool is_logarithmic;
  double start, end; // in pixels
} Axis;

static double pixel(const Axis *axis, double value) {
  double share = axis->most == axis->least ? 0.5
                 : axis->is_logarithmic    ? log(value / axis->least) / log(axis->most / axis->least)
                                           : (value - axis->least) / (axis->most - axis->least);
  return axis->start + share * (axis->end - axis->start);
}

static void add_text(Text *svg, double x, double y, const char *anchor, const char *string) {
  text_printf(svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
  quote_xml(svg, string);
  text_append(svg, "</text>\n");
}

static void add_line(Text *svg, double x1, double y1, double x2, double y2, const char *style) {
  text_printf(svg, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" %s/>\n", x1, y1, x2, y2, style);
}

static const char *page(const Comparison *c, int height, const Text *body) {
  Text svg = {.cx = c->cx};
  text_printf(
      &svg,
      "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"mlxrun-plot\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
      "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"13\" fill=\"#1e293b\">\n"
      "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
      WIDTH, height, WIDTH, height);
  add_text(&svg, WIDTH / 2.0, 26, "middle", format_string(c->cx, "Median time on %s", c->device));
  text_printf(&svg, "%s</svg>\n", text_string(body));
  return text_string(&svg);
}

// NaN unless the value is a number.
static double number_in(const ComparedRow *row, size_t param) {
  char *end;
  double number = strtod(row->run->swept[param].value, &end);
  return *end || !isfinite(number) ? NAN : number;
}

// The place of the first swept param that has several values, all numbers, or -1.
static int numeric_param(const Comparison *c) {
  for (size_t param = 0; param < c->rows.items[0].run->swept_count; param++) {
    bool is_numeric = true, varies = false;
    FOR_EACH (row, &c->rows) {
      is_numeric &= !isnan(number_in(row, param));
      varies |= number_in(row, param) != number_in(c->rows.items, param);
    }
    if (is_numeric && varies) return (int)param;
  }
  return -1;
}

static const char *series_name(const Comparison *c, const Run *run, int along) {
  Text name = {.cx = c->cx};
  if (c->has_several_graphs || run->swept_count <= (along >= 0)) text_append(&name, run->path);
  for (size_t i = 0; i < run->swept_count; i++)
    if ((int)i != along)
      text_printf(&name, "%s%s=%s", name.length ? "  " : "", run->swept[i].name, run->swept[i].value);
  return text_string(&name);
}

// The next of 1, 2, 5, 10, 20... in that direction, or the value if it is one.
static double round_number(double value, bool is_up) {
  static const double steps[] = {1, 2, 5, 10};
  double decade = pow(10, floor(log10(value)));
  size_t i = 0;
  while (i + 1 < COUNT_OF(steps) &&
         (is_up ? steps[i] * decade < value * 0.999 : steps[i + 1] * decade <= value * 1.001))
    i++;
  return steps[i] * decade;
}

static void add_time_tick(Text *svg, const Axis *axis, double ms) {
  const char *label = ms >= 1000 ? format_string(svg->cx, "%g s", ms / 1e3)
                      : ms >= 1  ? format_string(svg->cx, "%g ms", ms)
                      : ms > 0   ? format_string(svg->cx, "%g µs", ms * 1e3)
                                 : "0";
  add_line(svg, LEFT, pixel(axis, ms), WIDTH - RIGHT, pixel(axis, ms), GRID);
  add_text(svg, LEFT - 8, pixel(axis, ms) + 4, "end", label);
}

static Axis add_time_axis(Text *svg, const Comparison *c) {
  double least = INFINITY, most = 1e-6;
  FOR_EACH (row, &c->rows) least = fmin(least, row->median_ms.low), most = fmax(most, row->median_ms.high);
  Axis axis = {.is_logarithmic = least > 0 && most / least >= LOGARITHMIC_RANGE,
               .start = TOP + CHART_HEIGHT,
               .end = TOP};
  if (!axis.is_logarithmic) {
    double step = round_number(most / 6, true);
    int steps = (int)ceil(most / step);
    axis.most = steps * step;
    for (int i = 0; i <= steps; i++) add_time_tick(svg, &axis, i * step);
    return axis;
  }
  axis.least = round_number(least, false);
  axis.most = round_number(most, true);
  bool is_dense = axis.most / axis.least <= 1000;
  for (int decade = (int)floor(log10(axis.least)); decade <= (int)ceil(log10(axis.most)); decade++)
    for (int step = 1; step <= (is_dense ? 5 : 1); step += step == 1 ? 1 : 3) {
      double ms = step * pow(10, decade);
      if (ms > axis.least * 0.999 && ms < axis.most * 1.001) add_time_tick(svg, &axis, ms);
    }
  return axis;
}

static int by_number(const void *a, const void *b, void *param) {
  double first = number_in(a, *(size_t *)param), second = number_in(b, *(size_t *)param);
  return (first > second) - (first < second);
}

// Each swept value is a tick, where there is room for it.
static Axis add_param_axis(Text *svg, const ComparedRow *sorted, size_t count, size_t param) {
  Axis axis = {number_in(sorted, param), number_in(&sorted[count - 1], param), false, LEFT + 16,
               WIDTH - RIGHT - 16};
  axis.is_logarithmic = axis.least > 0 && axis.most / axis.least >= LOGARITHMIC_RANGE;
  double free_from = 0;
  for (const ComparedRow *row = sorted; row < sorted + count; row++) {
    const char *label = row->run->swept[param].value;
    double x = pixel(&axis, number_in(row, param)), half_width = (double)strlen(label) * LETTER_WIDTH / 2 + 4;
    if (x - half_width < free_from) continue;
    free_from = x + half_width;
    add_line(svg, x, TOP, x, TOP + CHART_HEIGHT, GRID);
    add_text(svg, x, TOP + CHART_HEIGHT + 18, "middle", label);
  }
  add_text(svg, (LEFT + WIDTH - RIGHT) / 2.0, TOP + CHART_HEIGHT + 38, "middle",
           sorted->run->swept[param].name);
  return axis;
}

typedef struct {
  const char *style;
  double x, y; // of its last point
} Series;

static Series *new_series(Text *svg, const char *name, size_t index) {
  Series *series = NEW(svg->cx, Series);
  const char *colour = colours[index % COUNT_OF(colours)];
  series->style =
      format_string(svg->cx, "stroke=\"%s\" fill=\"%s\" stroke-width=\"2\" stroke-dasharray=\"%s\"", colour,
                    colour, (const char *[]){"none", "6 3", "2 3"}[index / COUNT_OF(colours) % 3]);
  double y = TOP + CHART_HEIGHT + 56 + (double)index * ROW_HEIGHT;
  add_line(svg, LEFT, y, LEFT + 24, y, series->style);
  add_text(svg, LEFT + 32, y + 4, "start", name);
  return series;
}

static const char *line_chart(const Comparison *c, size_t param) {
  Text svg = {.cx = c->cx};
  ComparedRow *sorted = COPY_ARRAY(c->cx, c->rows.items, c->rows.count);
  qsort_r(sorted, c->rows.count, sizeof *sorted, by_number, &param);
  Axis times = add_time_axis(&svg, c), along = add_param_axis(&svg, sorted, c->rows.count, param);
  Map by_name = {0};
  for (const ComparedRow *row = sorted; row < sorted + c->rows.count; row++) {
    const char *name = series_name(c, row->run, (int)param);
    double x = pixel(&along, number_in(row, param)), y = pixel(&times, row->median_ms.value);
    Series *series = map_get_name(&by_name, name);
    if (series)
      add_line(&svg, series->x, series->y, x, y, series->style);
    else
      map_put_name(c->cx, &by_name, name, series = new_series(&svg, name, by_name.count));
    add_line(&svg, x, pixel(&times, row->median_ms.low), x, pixel(&times, row->median_ms.high),
             series->style);
    text_printf(&svg, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" %s/>\n", x, y, series->style);
    series->x = x;
    series->y = y;
  }
  return page(c, TOP + CHART_HEIGHT + 56 + (int)by_name.count * ROW_HEIGHT, &svg);
}

static const char *bar_chart(const Comparison *c) {
  Text svg = {.cx = c->cx};
  Axis times = {.end = WIDTH - RIGHT - 10 * LETTER_WIDTH};
  FOR_EACH (row, &c->rows) {
    times.most = fmax(times.most, row->median_ms.high);
    times.start = fmin(WIDTH * 0.6,
                       fmax(times.start, (display_width(series_name(c, row->run, -1)) + 4) * LETTER_WIDTH));
  }
  int y = TOP;
  FOR_EACH (row, &c->rows) {
    double high = pixel(&times, row->median_ms.high);
    size_t colour = c->has_several_graphs ? (size_t)(row - c->rows.items) - row->reference : 0;
    add_text(&svg, times.start - 8, y + 13, "end", series_name(c, row->run, -1));
    text_printf(&svg, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", times.start,
                y, pixel(&times, row->median_ms.value) - times.start, ROW_HEIGHT - 5,
                colours[colour % COUNT_OF(colours)]);
    add_line(&svg, pixel(&times, row->median_ms.low), y + 8.5, high, y + 8.5, "stroke=\"#1e293b\"");
    add_text(&svg, high + 6, y + 13, "start", time_digits(row->median_ms.value).text);
    y += ROW_HEIGHT;
  }
  return page(c, y + ROW_HEIGHT, &svg);
}

const char *comparison_plot(const Comparison *c) {
  int param = numeric_param(c);
  return param >= 0 ? line_chart(c, (size_t)param) : bar_chart(c);
}
