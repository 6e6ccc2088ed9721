#include "cuda/calls/products/windows.h"

#include "base/numbers.h"
#include "cuda/calls/cudnn/cudnn.h"

enum { ARCH = 90, STEP_CHANNELS = 64, LEAST_CHANNELS = 32, LONGEST_STRIDE = 8 };

// The TMA takes 2 or 3.
static int count_axes(const Convolution *c) {
  const Axis *first = c->axes;
  return first->inputs * first->outputs * first->taps > 1 || first->pad ? 3 : 2;
}

// How far the last window starts beyond the last input.
static int64_t upper_corner(const Axis *a) { return (a->outputs - 1) * a->stride - a->pad - (a->inputs - 1); }

int64_t window_taps(const Convolution *c) { return c->terms / c->channels; }
int64_t tap_depth(const Convolution *c) { return round_up(c->channels, STEP_CHANNELS); }

// The zeros that pad a tap cost as much as its channels, and other kernels have shorter steps. Stacked rows,
// one tap with no stride, are too few channels to each pixel for those.
static bool is_faster_elsewhere(const CudaDevice *device, const Convolution *c) {
  if (cudnn_goes_first() || c->channels < LEAST_CHANNELS) return true;
  bool is_stacked = window_taps(c) == 1 && c->axes[MAX_SPATIAL_AXES - 1].stride == 1;
  return !is_stacked && 7 * tap_depth(c) > 8 * c->channels &&
         cudnn_is_worth_trying(device, 2 * (double)c->rows * (double)c->terms * (double)c->filters);
}

bool tma_loads_windows(const CudaDevice *device, const Convolution *c) {
  int64_t reach = count_axes(c) == 2 ? 128 : 16, vector = VECTOR_BYTES / dtype_size(c->dtype);
  for (const Axis *a = c->axes; a < c->axes + MAX_SPATIAL_AXES; a++)
    if (a->spread > 1 || a->stride > LONGEST_STRIDE || a->pad > reach || abs64(upper_corner(a)) >= reach ||
        (a->taps - 1) * a->dilation >= 2 * reach)
      return false;
  bool is_weight_gradient = window_taps(c) > c->rows / c->images;
  return device->limits.arch == ARCH && dtype_is_half(c->dtype) && c->groups == 1 && !is_weight_gradient &&
         c->channels % vector == 0 && c->filters % vector == 0 &&
         max64(c->rows, window_taps(c) * tap_depth(c)) <= MOST_INDEX && !is_faster_elsewhere(device, c);
}

static bool has_aligned_lines(const Layout *layout, int along) {
  int64_t vector = VECTOR_BYTES / dtype_size(layout->dtype);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    if (axis != along && layout->shape.dims[axis] > 1 &&
        (layout->strides[axis] <= 0 || layout->strides[axis] % vector))
      return false;
  return layout->strides[along] == 1 && layout->offset % vector == 0;
}

bool tma_reads_images(const Layout *x) { return has_aligned_lines(x, x->shape.rank - 1); }
bool tma_reads_filters(const Layout *w) { return has_aligned_lines(w, 1) || has_aligned_lines(w, 2); }

TensorBoxes window_boxes(Context *cx, const Convolution *c, const Layout *x, uint32_t pixels) {
  const Layout whole = with_all_spatial_axes(cx, x);
  TensorBoxes boxes = {
      dtype_size(c->dtype), {STEP_CHANNELS, pixels}, {c->channels}, .window_axes = count_axes(c)};
  for (int i = 0; i <= boxes.window_axes; i++) {
    int axis = i < boxes.window_axes ? MAX_SPATIAL_AXES - i : 0;
    boxes.extents[i + 1] = whole.shape.dims[axis];
    boxes.byte_strides[i] =
        whole.shape.dims[axis] > 1 ? whole.strides[axis] * boxes.element_bytes : VECTOR_BYTES;
    if (!axis) break;
    const Axis *a = &c->axes[axis - 1];
    boxes.lower_corner[i] = (int)-a->pad;
    boxes.upper_corner[i] = (int)upper_corner(a);
    boxes.window_strides[i] = (int)a->stride;
  }
  return boxes;
}

const char *windows_text(Context *cx, const Convolution *c) {
  Text text = {.cx = cx};
  text_printf(&text, "  static constexpr int WINDOW_AXES = %d, CHANNELS = %d, TAP_DEPTH = %d;\n",
              count_axes(c), (int)c->channels, (int)tap_depth(c));
  text_append(&text, "  static INLINE WindowAxis window_axis(int i) { return ");
  for (int i = 0; i < MAX_SPATIAL_AXES; i++) {
    const Axis *a = &c->axes[MAX_SPATIAL_AXES - 1 - i];
    if (i + 1 < MAX_SPATIAL_AXES) text_printf(&text, "i == %d ? ", i);
    text_printf(&text, "WindowAxis{%d, %d, %d, %d, %d}%s", (int)a->outputs, (int)a->taps, (int)a->stride,
                (int)a->pad, (int)a->dilation, i + 1 < MAX_SPATIAL_AXES ? " : " : "; }\n");
  }
  return text_string(&text);
}
