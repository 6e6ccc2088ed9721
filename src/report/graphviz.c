// A picture as a cgraph graph. The layout library is large, so it only loads when a picture is rendered.
#include <graphviz/cgraph.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/library.h"
#include "base/quote.h"
#include "base/sink.h"
#include "report/picture.h"

#define MOST_RENDERED_BOXES 5000 // layout takes minutes beyond this

typedef struct {
  const char *shape, *fill, *outline;
} BoxStyle;

static const BoxStyle box_styles[BOX_KIND_COUNT] = {
    [BOX_INPUT] = {"ellipse", "#dbeafe", "#3b82f6"},  [BOX_CONSTANT] = {"ellipse", "#f8fafc", "#cbd5e1"},
    [BOX_OUTPUT] = {"ellipse", "#dcfce7", "#16a34a"}, [BOX_PRIMITIVE] = {"box", "#f1f5f9", "#64748b"},
    [BOX_FUSED] = {"box", "#fef3c7", "#d97706"},      [BOX_CALL] = {"box", "#ede9fe", "#7c3aed"}};

static const struct {
  int kind;
  const char *name, *value;
} defaults[] = {
    {AGRAPH, "linelength", "0"}, // a label is never broken across lines of DOT
    {AGRAPH, "nodesep", "0.35"},       {AGRAPH, "ranksep", "0.3"},        {AGRAPH, "pad", "0.15"},
    {AGNODE, "fontname", "Helvetica"}, {AGNODE, "fontsize", "11"},        {AGNODE, "style", "filled,rounded"},
    {AGNODE, "height", "0.35"},        {AGEDGE, "fontname", "Helvetica"}, {AGEDGE, "fontsize", "9"},
    {AGEDGE, "fontcolor", "#475569"},  {AGEDGE, "color", "#94a3b8"},      {AGEDGE, "arrowsize", "0.7"}};

bool path_is_rendered(const char *path) {
  return path_has_extension(path, ".svg") || path_has_extension(path, ".png") ||
         path_has_extension(path, ".pdf");
}

bool path_is_picture(const char *path) {
  return path_has_extension(path, ".dot") || path_has_extension(path, ".gv") || path_is_rendered(path);
}

// Older releases of cgraph take strings that are not const.
static void set(void *object, const char *name, const char *value) {
  agsafeset(object, (char *)name, (char *)value, "");
}

// From nearly white to red.
static const char *heat_color(Context *cx, double heat) {
  return format_string(cx, "#ff%02x%02x", (int)lround(247 - 140 * heat), (int)lround(237 - 150 * sqrt(heat)));
}

static Agnode_t *add_node(Context *cx, Agraph_t *graph, const Box *box, size_t index, double slowest_ms) {
  Text label = {.cx = cx};
  FOR_EACH (line, &box->lines) {
    if (label.length) text_append(&label, "\\n");
    quote_label(&label, *line);
  }
  const BoxStyle *style = &box_styles[box->kind];
  Agnode_t *node = agnode(graph, format_string(cx, "n%zu", index), 1);
  set(node, "label", text_string(&label));
  set(node, "shape", style->shape);
  set(node, "color", style->outline);
  set(node, "fillcolor",
      box->milliseconds < 0 || slowest_ms == 0 ? style->fill
                                               : heat_color(cx, box->milliseconds / slowest_ms));
  return node;
}

static Agraph_t *add_frame(Context *cx, Agraph_t *graph, size_t index, size_t repeats) {
  static const char *const style[][2] = {{"labeljust", "l"},   {"fontname", "Helvetica-Bold"},
                                         {"fontsize", "14"},   {"style", "rounded"},
                                         {"color", "#64748b"}, {"bgcolor", "#f8fafc"}};
  Agraph_t *frame = agsubg(graph, format_string(cx, "cluster%zu", index), 1);
  set(frame, "label", format_string(cx, "%zu times", repeats));
  for (size_t i = 0; i < COUNT_OF(style); i++) set(frame, style[i][0], style[i][1]);
  return frame;
}

static void add_edge(Context *cx, Agraph_t *graph, const Arrow *arrow, Agnode_t **nodes) {
  Agedge_t *edge = agedge(graph, nodes[arrow->from], nodes[arrow->to], NULL, 1);
  set(edge, "label", *arrow->label ? format_string(cx, " %s", arrow->label) : "");
  if (!arrow->goes_back) return;
  set(edge, "style", "dashed");
  set(edge, "constraint", "false");
}

static void close_graph(void *graph) { agclose(graph); }

static Agraph_t *as_cgraph(const Picture *picture) {
  Context *cx = picture->cx;
  Agraph_t *graph = agopen("mlxrun", Agdirected, NULL);
  if (!graph) fail_machine(cx, "out of memory while drawing the graph");
  context_defer(cx, close_graph, graph);
  for (size_t i = 0; i < COUNT_OF(defaults); i++)
    agattr(graph, defaults[i].kind, (char *)defaults[i].name, (char *)defaults[i].value);

  Agraph_t **frames = NEW_ARRAY(cx, Agraph_t *, picture->frames.count + 1);
  frames[0] = graph;
  for (size_t i = 0; i < picture->frames.count; i++)
    frames[i + 1] = add_frame(cx, graph, i, picture->frames.items[i]);
  double slowest_ms = 0;
  FOR_EACH (box, &picture->boxes) slowest_ms = fmax(slowest_ms, box->milliseconds);
  Agnode_t **nodes = NEW_ARRAY(cx, Agnode_t *, picture->boxes.count);
  for (size_t i = 0; i < picture->boxes.count; i++)
    nodes[i] = add_node(cx, frames[picture->boxes.items[i].frame], &picture->boxes.items[i], i, slowest_ms);
  FOR_EACH (arrow, &picture->arrows) add_edge(cx, graph, arrow, nodes);
  return graph;
}

typedef struct {
  void *(*open)(void);
  int (*layout)(void *context, Agraph_t *graph, const char *engine);
  int (*render)(void *context, Agraph_t *graph, const char *format, FILE *stream);
  int (*free_layout)(void *context, Agraph_t *graph);
  int (*close)(void *context);
} Renderer;

static Renderer load_renderer(Context *cx) {
  Renderer r;
  const LibrarySymbol symbols[] = {{"gvContext", &r.open},
                                   {"gvLayout", &r.layout},
                                   {"gvRender", &r.render},
                                   {"gvFreeLayout", &r.free_layout},
                                   {"gvFreeContext", &r.close}};
  char why[512];
  if (!library_load((const char *const[]){GVC_LIBRARY, NULL}, symbols, COUNT_OF(symbols), why, sizeof why))
    fail_machine(cx, "rendering needs Graphviz (%s); install it, or write a .dot file", why);
  return r;
}

static bool render(const Renderer *r, Agraph_t *graph, const char *format, FILE *stream) {
  void *context = r->open();
  bool is_done = !r->layout(context, graph, "dot") && !r->render(context, graph, format, stream);
  r->free_layout(context, graph);
  r->close(context);
  return is_done;
}

void picture_write(const Picture *picture, const char *path) {
  Context *cx = picture->cx;
  bool is_rendered = path_is_rendered(path);
  if (is_rendered && picture->boxes.count > MOST_RENDERED_BOXES)
    fail(cx, NOWHERE,
         "a picture of %zu boxes is above the limit of %d; write a .dot file, or draw a part with --only",
         picture->boxes.count, MOST_RENDERED_BOXES);
  Renderer renderer = is_rendered ? load_renderer(cx) : (Renderer){0};
  Agraph_t *graph = as_cgraph(picture);

  char *bytes = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&bytes, &size);
  if (!stream) fail_machine(cx, "out of memory while drawing the graph");
  bool is_done =
      is_rendered ? render(&renderer, graph, path_extension(path) + 1, stream) : !agwrite(graph, stream);
  is_done &= !fclose(stream);
  context_defer(cx, free, bytes);
  if (!is_done) fail_machine(cx, "Graphviz could not draw '%s'; are its plugins installed?", path);
  file_write(cx, path, bytes, size);
}
