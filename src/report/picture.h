// Pictures of graphs: boxes and arrows, laid out and written by Graphviz.
#pragma once

#include "compile/backend.h"

typedef enum {
  BOX_INPUT,
  BOX_CONSTANT,
  BOX_OUTPUT,
  BOX_PRIMITIVE,
  BOX_FUSED,
  BOX_CALL,
  BOX_KIND_COUNT
} BoxKind;

typedef struct {
  BoxKind kind;
  VEC(const char *) lines;
  const char *key;     // equal for boxes that may fold into one; NULL for inputs, constants and outputs
  size_t frame;        // from 1, or 0 outside them all
  double milliseconds; // of all that it stands for; negative if not measured
} Box;

typedef struct {
  size_t from, to; // places in Picture.boxes
  const char *label;
  bool goes_back; // to the next repeat
} Arrow;

typedef struct {
  Context *cx;
  VEC(Box) boxes;
  VEC(Arrow) arrows;
  VEC(size_t) frames; // how often the boxes in each are repeated
} Picture;

// A picture that is `to_render` is trimmed, and if large folded, to stay legible.
// A box for each primitive that the outputs need.
Picture picture_of_graph(const Graph *graph, bool to_render);
// A box for each step; `step_ms` may be NULL.
Picture picture_of_plan(Context *cx, const Plan *plan, const double *step_ms, bool to_render);
// repeats.c: draws what repeats once, in a frame.
void picture_fold(Picture *picture);

// Whether the path ends in .dot or .gv, or in one of the next function's.
bool path_is_picture(const char *path);
// .svg, .png or .pdf.
bool path_is_rendered(const char *path);
// Rendered if the path says so, otherwise as DOT.
void picture_write(const Picture *picture, const char *path);
