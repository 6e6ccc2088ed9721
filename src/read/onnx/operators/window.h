// The sliding windows of convolutions and pools.
#pragma once

#include "read/onnx/operator.h"

enum { MOST_WINDOW_AXES = 8 };
#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides "

typedef enum { PADS_AS_GIVEN, PADS_SAME_UPPER, PADS_SAME_LOWER, PADS_VALID } AutoPad;

typedef struct {
  int64_t taps, stride, dilation, low, high;
  int64_t inputs, outputs;
} WindowAxis;

typedef struct {
  int count;
  AutoPad auto_pad;
  WindowAxis axes[MOST_WINDOW_AXES];
} Window;

static inline int64_t window_span(const WindowAxis *a) { return (a->taps - 1) * a->dilation + 1; }
// The axes after the batch and the channels.
static inline Shape spatial_shape(const Node *x) { return (Shape){x->shape.rank - 2, x->shape.dims + 2}; }

// The attributes as they stand, with no outputs yet.
Window window_attributes(const OpCall *c, Shape inputs, Shape taps);
// Also with automatic padding applied, and the outputs counted.
Window read_window(const OpCall *c, Shape inputs, Shape taps);
// x [N, inputs..., C] as [N, outputs..., taps..., C], with `value` in the padding.
Node *windows_of(Graph *g, Node *x, const Window *w, Node *value);
// Of x [N, inputs..., C] and filters [O, taps..., C / groups].
Node *convolve(Graph *g, Node *x, Node *filters, const Window *w, int64_t groups);
// The node's `group`, checked against ONNX's channels-first operands.
int64_t read_groups(const OpCall *c, const Node *x, const Node *filters);
