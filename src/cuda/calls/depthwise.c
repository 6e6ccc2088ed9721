// The choice of strips for depthwise.cuh.
#include "base/numbers.h"
#include "cuda/calls/convolution.h"

enum {
  THREADS = 256,
  RESIDENT = 2,             // blocks on a multiprocessor
  MOST_LANES = 16,          // threads side by side along the filters
  MOST_GROUP = 8,           // channels or filters
  MOST_RUN = 4,             // filters of a thread
  MOST_SPAN = 8,            // places of a strip, and taps of a piece
  MOST_INPUTS = 64,         // of a strip, about
  SHARED_TERMS = 1024,      // the most whose weights a block keeps
  WEIGHTS_BYTES = 48 << 10, // of shared memory for them
  LEAST_PIECES = 4,         // of a thread, where they are dealt out
};

typedef struct {
  int64_t run, lanes, group_tiles;
  int64_t places, strips; // in a strip, and strips in all
  int64_t taps, pieces;   // likewise
} Strips;

static bool has_lone_filters(const Convolution *c) { return c->channels == 1 && c->filters == 1; }

// A run of filters reads one run of channels.
static bool has_small_groups(const Convolution *c) {
  bool are_runs = MOST_GROUP % c->channels == 0 && MOST_GROUP % c->filters == 0;
  return are_runs && c->groups > 1 && c->channels <= c->filters &&
         c->channels * dtype_size(c->dtype) <= VECTOR_BYTES;
}

bool has_few_depthwise_terms(const Convolution *c) {
  return (has_lone_filters(c) || has_small_groups(c)) && c->terms <= SHARED_TERMS;
}

static bool is_correlation(const Convolution *c) {
  bool is_spread = false;
  for (const Axis *a = c->axes; a < c->axes + MAX_SPATIAL_AXES; a++) is_spread |= a->spread > 1;
  return has_lone_filters(c) && !is_spread && c->terms > SHARED_TERMS && c->rows <= SHARED_TERMS;
}

bool is_depthwise(const Convolution *c) { return has_few_depthwise_terms(c) || is_correlation(c); }

static int64_t run_of(const Convolution *c) {
  return min64(longest_run(c->dtype, c->groups * c->filters), MOST_RUN);
}

bool depthwise_reads_across(const Convolution *c, const Layout *weights) {
  bool is_aligned = weights->strides[0] == 1 && weights->offset % run_of(c) == 0;
  for (int axis = 1; axis < weights->shape.rank; axis++)
    is_aligned &= weights->shape.dims[axis] == 1 || weights->strides[axis] % run_of(c) == 0;
  return is_correlation(c) && is_aligned;
}

// As few pieces as can be, and evenly filled.
static int64_t even_piece(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

static Strips choose_strips(const Convolution *c) {
  const Axis *line = &c->axes[MAX_SPATIAL_AXES - 1];
  int64_t place_period = gcd64(line->spread, line->stride), tap_period = gcd64(line->spread, line->dilation);
  int64_t places = ceil_div(line->outputs, line->spread / place_period),
          taps = ceil_div(line->taps, line->spread / tap_period);
  Strips s = {.run = run_of(c), .places = even_piece(places, MOST_SPAN)};
  // A row of weights has a run of padding.
  int64_t fitting =
      is_correlation(c) ? MOST_LANES : WEIGHTS_BYTES / (c->terms * s.run * (int64_t)sizeof(float)) - 1;
  s.lanes = even_piece(c->groups * c->filters / s.run, min64(fitting, MOST_LANES));
  s.group_tiles = ceil_div(c->groups * c->filters / s.run, s.lanes);
  bool shares_inputs = line->dilation == tap_period || line->stride == place_period;
  s.taps = shares_inputs ? even_piece(taps, MOST_SPAN) : 1;
  // Places or taps that lie apart widen more inputs than there are registers for.
  int64_t read = max64(s.run / c->filters, 1) * c->channels, tap_skip = line->dilation / tap_period;
  int64_t apart = tap_skip > 1 ? min64(tap_skip, s.places) : min64(line->stride / place_period, s.taps);
  int64_t most = max64(MOST_INPUTS / max64(read * apart, 1), 1);
  if (tap_skip > 1)
    s.taps = even_piece(taps, min64(most, s.taps));
  else
    s.places = even_piece(places, min64(most, s.places));
  s.strips = c->rows / places * ceil_div(places, s.places);
  s.pieces = c->terms / c->channels / taps * ceil_div(taps, s.taps);
  return s;
}

static Text strips_form(Text form, const Convolution *c, const Strips *s, int64_t block_strips) {
  form_add_number(&form, "ALL_FILTERS", c->groups * c->filters);
  form_add_number(&form, "RUN", s->run);
  form_add_number(&form, "LANES", s->lanes);
  form_add_number(&form, "GROUP_TILES", s->group_tiles);
  form_add_number(&form, "PLACES", s->places);
  form_add_number(&form, "STRIPS", block_strips);
  form_add_number(&form, "ROW_TILES", ceil_div(s->strips, block_strips));
  form_add_number(&form, "TAPS", s->taps);
  form_add_number(&form, "PIECES", s->pieces);
  return form;
}

void lower_correlation(Lowering *lowering, const Convolution *c) {
  const Step *step = lowering->step;
  const Strips strips = choose_strips(c), *s = &strips;
  int64_t block_strips = even_piece(s->strips, THREADS / s->lanes),
          members = THREADS / s->lanes / block_strips;
  int64_t blocks = s->group_tiles * ceil_div(s->strips, block_strips);
  int64_t wanted = max64(RESIDENT * lowering->device->limits.multiprocessors / blocks, 1);
  int64_t split_pieces = members * max64(ceil_div(s->pieces, wanted * members), LEAST_PIECES);
  int64_t splits = ceil_div(s->pieces, split_pieces);
  Text form =
      strips_form(convolution_form(lowering, c, &step->operands[WEIGHTS], step->results), c, s, block_strips);
  form_add_number(&form, "MEMBERS", members);
  form_add_number(&form, "SPLITS", splits);
  form_add_number(&form, "SPLIT_PIECES", split_pieces);
  form_add_number(&form, "WEIGHT_RUN", depthwise_reads_across(c, &step->operands[WEIGHTS]) ? s->run : 1);
  TemplateLaunch launch = {"depthwise.cuh", form_function(&form, "correlate_depthwise<Form>"),
                           blocks * splits, (int)(members * block_strips * s->lanes),
                           .blocks_per_multiprocessor = RESIDENT};
  Place parts = add_workspace(lowering, splits * node_size(step->call) * (int64_t)sizeof(float));
  add_template_launch(lowering, launch, PLACES(operand_place(INPUT), operand_place(WEIGHTS), parts));
  add_merge_of_splits(lowering, &form, parts);
}

// The place of a result is its row among the sums.
static Text contraction_form(const Lowering *lowering, const Convolution *c) {
  const Layout *matrix = &lowering->step->operands[WEIGHTS];
  const Axis *a = c->axes;
  int64_t term = matrix->strides[1], tap = term * c->channels;
  Layout weights = {
      NO_BUFFER, c->dtype, SHAPE(c->groups * c->filters, a[0].taps, a[1].taps, a[2].taps, c->channels),
      .strides = (int64_t[]){matrix->strides[2], a[1].taps * a[2].taps * tap, a[2].taps * tap, tap, term}};
  int64_t line = a[2].outputs, plane = a[1].outputs * line;
  Layout rows = {NO_BUFFER, c->dtype, SHAPE(c->images, a[0].outputs, a[1].outputs, line, 1),
                 .strides = (int64_t[]){a[0].outputs * plane, plane, line, 1, 0}};
  return convolution_form(lowering, c, &weights, &rows);
}

static void lower(Lowering *lowering) {
  const Step *step = lowering->step;
  const Convolution c = convolution_of(step->call);
  const Strips s = choose_strips(&c);
  int64_t block_strips = THREADS / s.lanes;
  Text form = strips_form(contraction_form(lowering, &c), &c, &s, block_strips);
  GpuEpilogue epilogue =
      generate_epilogue(lowering->cx, step->kernel,
                        (EpilogueFrame){node_dim(step->call, 1), node_dim(step->call, 2), .cores = 1,
                                        .steps = (int)s.places, .width = (int)s.run});
  TemplateLaunch launch = {"depthwise.cuh",
                           form_function(&form, "convolve_depthwise<Form, Epilogue>"),
                           c.phases * ceil_div(s.strips, block_strips) * s.group_tiles,
                           (int)(block_strips * s.lanes),
                           .blocks_per_multiprocessor = RESIDENT,
                           .definitions =
                               format_string(lowering->cx, EPILOGUE_INCLUDES "%s\n", epilogue.source)};
  add_template_launch_with_kernel(lowering, launch, epilogue.skipped_bytes,
                                  PLACES(operand_place(INPUT), operand_place(WEIGHTS)));
}

static bool claims(const CudaDevice *device, const Node *node) {
  (void)device;
  const Convolution c = convolution_of(node);
  return node_dim(node, 0) == 1 && has_few_depthwise_terms(&c);
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  (void)device, (void)call;
  return operand == WEIGHTS || suits_tiles(layout);
}

const CallRule depthwise_rule = {claims, accepts, lower};
