// Which elements of its input a convolution reads for which outputs.
#pragma once

#include "base/numbers.h"
#include "compile/contraction.h"

// Fewer spatial axes are made up with axes of one element in front.
typedef struct {
  int64_t input, output, taps, input_stride; // extents, and the elements from one input position to the next
  int64_t stride, pad, tap_dilation, input_dilation;
  // A tap that falls on an element of a dilated input does so again `phases` outputs and `step` inputs on.
  int64_t phases, step;
} Axis;
#define LAST_AXIS (MAX_SPATIAL_AXES - 1)

typedef struct {
  Axis axes[MAX_SPATIAL_AXES];
  int64_t image_stride, channels; // of one group
  int64_t span;                   // elements from the input's first to past the one at the highest address
} Windows;

// Output pixels that are neighbours along the last axis.
typedef struct {
  int64_t image; // its offset in the input
  int64_t places[MAX_SPATIAL_AXES], count;
} PixelRow;

typedef struct ListedRow ListedRow;

// Whether the CPU is faster with this CONVOLUTION as a contraction than decomposed.
bool claims_convolution(const Node *node);
bool has_dilated_input(const WindowAttrs *attrs);
const Windows *describe_windows(Context *cx, const Step *step);
// Cuts up to `most` pixels from pixel `first` at the end of their row.
PixelRow pixel_row_at(const Windows *w, int64_t first, int64_t most);
// The same for the pixels after a row.
PixelRow next_pixel_row(const Windows *w, PixelRow row, int64_t most);

// False if the tap falls between the elements of a dilated input. The place may lie in the padding.
static inline bool input_place(const Axis *a, int64_t output, int64_t tap, int64_t *place) {
  *place = output * a->stride - a->pad + tap * a->tap_dilation;
  if (a->input_dilation == 1) return true;
  bool is_hit = *place % a->input_dilation == 0;
  *place /= a->input_dilation;
  return is_hit;
}

static inline bool is_inside(const Axis *a, int64_t place) { return (uint64_t)place < (uint64_t)a->input; }

typedef enum { TAP_MISSES, TAP_IN_PADDING, TAP_HITS } TapReach;

// Where the input's row starts that a row of pixels reads with these taps along the axes before the last.
static inline TapReach find_input_row(const Windows *w, const PixelRow *row, const int64_t *taps,
                                      int64_t *offset) {
  TapReach reach = TAP_HITS;
  *offset = row->image;
  for (int axis = 0; axis < LAST_AXIS; axis++) {
    int64_t place;
    if (!input_place(&w->axes[axis], row->places[axis], taps[axis], &place)) return TAP_MISSES;
    if (is_inside(&w->axes[axis], place))
      *offset += place * w->axes[axis].input_stride;
    else
      reach = TAP_IN_PADDING;
  }
  return reach;
}

static inline void split_tap(const Windows *w, int64_t tap, int64_t taps[MAX_SPATIAL_AXES]) {
  for (int axis = LAST_AXIS; axis > 0; tap /= w->axes[axis--].taps) taps[axis] = tap % w->axes[axis].taps;
  taps[0] = tap;
}

// Lists those of `count` pixels, from the row's first, that read an element with this tap. Gives how many do.
int64_t list_tap(const Windows *w, PixelRow row, int64_t count, int64_t tap, ListedRow *listed);
