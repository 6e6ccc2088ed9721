// The windows of a convolution copied as rows (im2col), a piece at a time.
#include "cpu/products/panel_loaders.h"

// The same part of a run for each pixel. A run is neighbouring elements of a window: the channels of one tap,
// or where they lie together those of all the taps along the last axis.
typedef struct {
  int64_t taps[MAX_SPATIAL_AXES], tap_count;
  int64_t skipped, bytes;
  char *to;
  int64_t pitch;
} Run;

// Gives a run that lies partly in the padding, or near the input's end.
__attribute__((noinline)) static void copy_edge(const Operand *x, const Run *run, const char *from,
                                                int64_t place) {
  int64_t tap_bytes = x->windows->channels * dtype_size(x->dtype);
  int64_t first = max64(clamp64(-place, 0, run->tap_count) * tap_bytes - run->skipped, 0);
  int64_t end =
      clamp64(x->windows->axes[LAST_AXIS].input - place, 0, run->tap_count) * tap_bytes - run->skipped;
  memset(run->to, 0, (size_t)run->bytes);
  if (first < min64(end, run->bytes))
    memcpy(run->to + first, from + first, (size_t)(min64(end, run->bytes) - first));
}

// It may write up to a vector more, which the next run overwrites.
static void copy_runs(const Operand *x, const PixelRow *row, Run *run) {
  const Windows *w = x->windows;
  const Axis *last = &w->axes[LAST_AXIS];
  int64_t size = dtype_size(x->dtype), offset, place, bytes = run->bytes, pitch = run->pitch;
  if (find_input_row(w, row, run->taps, &offset) != TAP_HITS) {
    for (int64_t i = 0; i < row->count; i++, run->to += pitch) memset(run->to, 0, (size_t)bytes);
    return;
  }
  input_place(last, row->places[LAST_AXIS], run->taps[LAST_AXIS], &place);
  const char *from = x->at + (offset + place * last->input_stride) * size + run->skipped;
  const char *safe_end = x->end - round_up(bytes, VECTOR_BYTES);
  int64_t step = last->stride, jump = step * last->input_stride * size,
          last_place = last->input - run->tap_count;
  char *to = run->to;
  for (int64_t left = row->count; left; left--, to += pitch, from += jump, place += step)
    if (place >= 0 && place <= last_place && from <= safe_end) {
      for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
        store_floats(to + at, in_register(load_floats(from + at)));
    } else {
      run->to = to;
      copy_edge(x, run, from, place);
    }
  run->to = to;
}

Lines gather_windows(const Operand *x, Piece piece, float *loaded) {
  const Windows *w = x->windows;
  const Axis *last = &w->axes[LAST_AXIS];
  int64_t size = dtype_size(x->dtype);
  Run run = {.tap_count = last->input_stride == w->channels && last->tap_dilation == 1 ? last->taps : 1,
             .pitch = odd_lines(piece.depth * size + VECTOR_BYTES)};
  int64_t length = run.tap_count * w->channels;
  PixelRow first_row = pixel_row_at(w, piece.line, piece.count);
  for (int64_t done = 0; done < piece.depth; done += run.bytes / size) {
    int64_t skipped = (piece.first + done) % length;
    split_tap(w, (piece.first + done) / length * run.tap_count, run.taps);
    run.skipped = skipped * size;
    run.bytes = min64(length - skipped, piece.depth - done) * size;
    run.to = (char *)loaded + done * size;
    PixelRow row = first_row;
    for (int64_t left = piece.count; left; left -= row.count, row = next_pixel_row(w, row, left))
      copy_runs(x, &row, &run);
  }
  return (Lines){x->dtype, (const char *)loaded, piece.count, piece.depth, run.pitch / size, 1};
}
