#include "read/extents.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "io/convert.h"
#include "io/delimited.h"
#include "read/inputs.h"

typedef struct OpenExtent {
  const char *name, *input; // the input that first used it, or whose data decided it
  int64_t size;
  enum { GUESSED, SET, FROM_DATA } source;
  bool was_misjudged; // it was used with another size before the data came
  Loc at;
} OpenExtent;

static const NamedTensor *given_array(const Interpreter *in, const char *input) {
  for (size_t i = 0; i < in->options.given_count; i++)
    if (!strcmp(in->options.given[i].name, input)) {
      tensor_check_readable(in->cx, &in->options.given[i], in->path);
      return &in->options.given[i];
    }
  return NULL;
}

static const Json *given_literal(const Interpreter *in, const char *input) {
  for (size_t i = 0; i < in->options.literal_count; i++)
    if (!strcmp(in->options.literals[i].name, input)) return in->options.literals[i].json;
  return NULL;
}

bool input_is_given(const Interpreter *in, const char *input) {
  return given_literal(in, input) || given_array(in, input);
}

static const Shape *given_shape(Interpreter *in, const char *input) {
  const Json *literal = given_literal(in, input);
  const NamedTensor *array = given_array(in, input);
  if (!literal) return array ? &array->tensor.shape : NULL;
  Shape shape = shape_of_data(in->cx, data_from_json(in->cx, literal));
  return COPY_ARRAY(in->cx, &shape, 1);
}

static OpenExtent *find_extent(const Interpreter *in, const char *name) {
  return map_get_name(&in->file->extents_by_name, name);
}

static void add_extent(Context *cx, GraphFile *file, OpenExtent extent) {
  OpenExtent *kept = COPY_ARRAY(cx, &extent, 1);
  PUSH(cx, &file->extents, kept);
  map_put_name(cx, &file->extents_by_name, extent.name, kept);
}

static OpenExtent *use_extent(Interpreter *in, const char *input, const char *name) {
  if (find_extent(in, name)) return find_extent(in, name);
  OpenExtent extent = {.name = name, .input = input, .size = 1, .at = in->g->here};
  for (size_t i = 0; i < in->options.setting_count; i++) {
    const Setting *setting = &in->options.settings[i];
    if (strcmp(setting->name, name) != 0) continue;
    char *end;
    errno = 0;
    extent.size = strtoll(setting->value, &end, 10);
    extent.source = SET;
    if (errno || *end || end == setting->value || extent.size < 0)
      fail_here(in, "--set %s: an extent is a whole number from 0, not '%s'", name, setting->value);
  }
  add_extent(in->cx, in->file, extent);
  return find_extent(in, name);
}

static void learn_extent(Interpreter *in, const char *input, const char *name, int64_t size) {
  bool is_new = !find_extent(in, name);
  OpenExtent *extent = use_extent(in, input, name);
  if (extent->source == FROM_DATA && extent->size != size)
    fail_here(in, "the extent '%s' is %lld in the data of '%s', but %lld in that of '%s'", name,
              (long long)size, input, (long long)extent->size, extent->input);
  if (extent->source != FROM_DATA)
    *extent = (OpenExtent){name, input, size, FROM_DATA, !is_new && extent->size != size, extent->at};
}

static bool is_flat(Shape shape) {
  return shape.rank == 1 || (shape.rank == 2 && (shape.dims[0] == 1 || shape.dims[1] == 1));
}

static bool is_known(const Interpreter *in, Extent extent) {
  const OpenExtent *open = extent.size == OPEN_EXTENT ? find_extent(in, extent.name) : NULL;
  return extent.size != OPEN_EXTENT || (open && open->source != GUESSED);
}

// A flat list decides the last extent that is not known yet.
static void learn_from_count(Interpreter *in, const char *input, const Extent *extents, int rank,
                             int64_t count) {
  int axis = rank - 1;
  while (axis >= 0 && is_known(in, extents[axis])) axis--;
  for (int i = rank - 1; axis < 0 && i >= 0; i--)
    if (extents[i].size == OPEN_EXTENT) axis = i;
  int64_t others = 1;
  for (int i = 0; i < rank; i++) {
    if (i == axis) continue;
    int64_t size =
        extents[i].size == OPEN_EXTENT ? use_extent(in, input, extents[i].name)->size : extents[i].size;
    if (!checked_multiply(others, size, &others)) return;
  }
  if (others > 0) learn_extent(in, input, extents[axis].name, count / others);
}

static void learn_from_shape(Interpreter *in, const char *input, const Extent *extents, int rank,
                             Shape data) {
  if (data.rank == rank) {
    for (int i = 0; i < rank; i++)
      if (extents[i].size == OPEN_EXTENT) learn_extent(in, input, extents[i].name, data.dims[i]);
  } else if (is_flat(data)) {
    learn_from_count(in, input, extents, rank, shape_size(data));
  } else if (data.rank) {
    fail_here(in, "input '%s' has %d dimension%s, but its data has the shape %s%s", input, rank,
              rank == 1 ? "" : "s", shape_text(in->cx, data),
              rank == 1 && data.rank == 2 && data.dims[1] == 2 ? DECIMAL_COMMA_ADVICE : "");
  }
}

Shape input_shape(Interpreter *in, const char *input, const Extent *extents, int rank, const Shape *own) {
  Context *cx = in->cx;
  Extent *named = COPY_ARRAY(cx, extents, rank);
  bool is_open = false;
  for (int i = 0; i < rank; i++) {
    is_open |= named[i].size == OPEN_EXTENT;
    if (named[i].size == OPEN_EXTENT && !named[i].name) named[i].name = format_string(cx, "%s.%d", input, i);
  }
  const Shape *given = is_open ? given_shape(in, input) : NULL, *data = given ? given : own;
  if (is_open && data) learn_from_shape(in, input, named, rank, *data);

  int64_t *dims = NEW_ARRAY(cx, int64_t, rank);
  for (int i = 0; i < rank; i++)
    dims[i] = named[i].size == OPEN_EXTENT ? use_extent(in, input, named[i].name)->size : named[i].size;
  Shape shape = {rank, dims};
  shape_check(cx, in->g->here, shape);
  return shape;
}

Shape input_shape_as_given(Interpreter *in, const char *input) {
  const Shape *given = given_shape(in, input);
  if (!given) fail_here(in, "input '%s' has no declared shape; give it with --input", input);
  return *given;
}

void extents_check_decided(Interpreter *in) {
  Text settings = {.cx = in->cx};
  FOR_EACH (item, &in->file->extents) {
    if ((*item)->source != GUESSED) continue;
    text_printf(&settings, " --set %s=SIZE", (*item)->name);
    (*item)->source = SET; // so that this message stands
  }
  if (settings.length || extents_were_misjudged(in->file))
    fail_here(in, "the shapes of the inputs are open; give the inputs with --input, or%s",
              text_string(&settings));
}

bool input_given_value(Interpreter *in, const char *input, DType dtype, Shape shape, Tensor *value) {
  const Json *literal = given_literal(in, input);
  const NamedTensor *array = given_array(in, input);
  if (!literal && !array) return false;
  Tensor data = literal ? read_literal(in->cx, literal, dtype, shape) : array->tensor;
  if (!literal && shape_size(data.shape) != shape_size(shape))
    fail_here(in, "input '%s' is %s, but its data is %s", input, type_text(in->cx, dtype, shape),
              type_text(in->cx, data.dtype, data.shape));
  *value = tensor_filled(in->cx, tensor_convert(in->cx, data, dtype), shape);
  PUSH(in->cx, &in->file->built_in_inputs, input);
  return true;
}

bool extents_were_misjudged(const GraphFile *file) {
  FOR_EACH (extent, &file->extents)
    if ((*extent)->was_misjudged) return true;
  return false;
}

void extents_check_known(Context *cx, const GraphFile *file, const Error *failure) {
  FOR_EACH (item, &file->extents) {
    const OpenExtent *extent = *item;
    if (extent->source != GUESSED) continue;
    if (failure)
      fail(cx, failure->at, "%s (no data had decided the extent '%s', so it was taken as 1; see --set)",
           failure->message, extent->name);
    fail(cx, extent->at,
         "the extent '%s' of input '%s' is open; give the input with --input, or --set %s=SIZE", extent->name,
         extent->input, extent->name);
  }
}

void extents_carry_over(Context *cx, const GraphFile *from, GraphFile *to) {
  FOR_EACH (item, &from->extents) {
    OpenExtent extent = **item;
    extent.was_misjudged = false;
    if (extent.source == FROM_DATA) add_extent(cx, to, extent);
  }
}
