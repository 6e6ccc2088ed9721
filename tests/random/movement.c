// Recipes that move elements: views, pads, concatenations, gathers, updates and scatters.
#include "base/numbers.h"
#include "random/generator.h"

static int draw_axis(Generator *g, Operand x) { return (int)draw_below(g, x.shape.rank); }

static Shape draw_order(Generator *g, int rank) {
  int64_t *order = NEW_ARRAY(g->cx, int64_t, rank);
  for (int i = 0; i < rank; i++) {
    int64_t place = draw_below(g, i + 1);
    order[i] = order[place];
    order[place] = i;
  }
  return (Shape){rank, order};
}

static const char *transpose(Generator *g, Operand x) {
  return EXPRESSION("%s.transpose(%s)", x.name, shape_text(g->cx, draw_order(g, x.shape.rank)));
}

static int64_t draw_divisor(Generator *g, int64_t number) {
  int64_t divisor = 1;
  for (int64_t factor = 2; factor <= number;
       factor = factor * factor > number && factor < number ? number : factor + 1)
    for (; number % factor == 0; number /= factor) divisor *= chance(g, 50) ? factor : 1;
  return divisor;
}

// Any shape of the same size, so that its axes may cut across the old ones.
static const char *reshape(Generator *g, Operand x) {
  int64_t dims[4], rest = shape_size(x.shape);
  int rank = (int)draw_between(g, 1, COUNT_OF(dims));
  for (int axis = 0; axis < rank - 1; axis++) rest /= dims[axis] = draw_divisor(g, rest);
  dims[rank - 1] = rest ? -1 : 0;
  return EXPRESSION("%s.reshape(%s)", x.name, shape_text(g->cx, (Shape){rank, dims}));
}

static const char *regroup(Generator *g, Operand x) {
  int axis = draw_axis(g, x);
  if (axis > 0 && chance(g, 50)) return EXPRESSION("mx.flatten(%s, %d, %d)", x.name, axis - 1, axis);
  if (chance(g, 25)) return EXPRESSION("mx.expand_dims(%s, %d)", x.name, axis + chance(g, 50));
  return EXPRESSION("mx.unflatten(%s, %d, [%d, -1])", x.name, axis, (int)draw_divisor(g, x.shape.dims[axis]));
}

static const char *broadcast(Generator *g, Operand x) {
  int64_t dims[MAX_RANK], room = 2 * g->budget / max64(shape_size(x.shape), 1);
  int added = chance(g, 50);
  for (int axis = added + x.shape.rank; axis-- > 0;) {
    dims[axis] = axis < added ? 1 : x.shape.dims[axis - added];
    if (dims[axis] == 1) room /= dims[axis] = draw_extent(g, room);
  }
  return EXPRESSION("mx.broadcast_to(%s, %s)", x.name,
                    shape_text(g->cx, (Shape){added + x.shape.rank, dims}));
}

// Appends one subscript, and gives how many elements it selects.
static int64_t draw_range(Generator *g, int64_t extent, Text *text) {
  if (chance(g, 45) || !extent) {
    text_append(text, chance(g, 25) ? "::-1, " : ":, ");
    return extent;
  }
  int64_t reach = chance(g, 70) ? min64(extent / 3, 4) : extent / 2;
  int64_t first = draw_between(g, 0, reach), end = extent - draw_between(g, 0, reach);
  int64_t step = chance(g, 70) ? 1 : draw_between(g, 2, 3);
  if (chance(g, 75))
    text_printf(text, "%lld:%lld:%lld, ", (long long)first, (long long)end, (long long)step);
  else
    text_printf(text, "%lld:%lld:%lld, ", (long long)(end - 1), (long long)(first - 1 - extent),
                (long long)-step);
  return ceil_div(end - first, step);
}

static const char *draw_subscripts(Generator *g, Operand x, Shape *selected) {
  Text text = {.cx = g->cx};
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, x.shape.rank);
  *selected = (Shape){0, dims};
  for (int axis = 0; axis < x.shape.rank; axis++) {
    int64_t extent = x.shape.dims[axis];
    if (extent && chance(g, 8))
      text_printf(&text, "%lld, ", (long long)draw_between(g, -extent, extent - 1));
    else
      dims[selected->rank++] = draw_range(g, extent, &text);
  }
  return copy_string(g->cx, text_string(&text), text.length - 2);
}

static const char *slice(Generator *g, Operand x) {
  Shape selected;
  return EXPRESSION("%s[%s]", x.name, draw_subscripts(g, x, &selected));
}

static const char *stencil(Generator *g, Operand x) {
  const char *before = chance(g, 50) ? "..., " : "";
  return EXPRESSION("%s[%s1:] %s %s[%s:-1]", x.name, before, draw_word(g, "+ - *"), x.name, before);
}

static const char *as_strided(Generator *g, Operand x) {
  int64_t size = shape_size(x.shape), dims[2], strides[2], reach = 0;
  if (!size) return NULL;
  for (int axis = 0; axis < 2; axis++) {
    dims[axis] = draw_extent(g, axis ? g->budget / dims[0] : size);
    strides[axis] = draw_between(g, 0, min64((size - 1 - reach) / max64(dims[axis] - 1, 1), 9));
    reach += (dims[axis] - 1) * strides[axis];
  }
  return EXPRESSION("mx.as_strided(%s, %s, %s, %lld)", x.name, shape_text(g->cx, (Shape){2, dims}),
                    shape_text(g->cx, (Shape){2, strides}), (long long)draw_below(g, size - reach));
}

static const char *pad(Generator *g, Operand x) {
  Text widths = {.cx = g->cx};
  for (int axis = 0; axis < x.shape.rank; axis++) {
    int most = chance(g, 40) ? 0 : chance(g, 80) ? 3 : 8, low = (int)draw_between(g, 0, most);
    text_printf(&widths, "(%d, %d), ", low, (int)draw_between(g, 0, most));
  }
  return EXPRESSION("mx.pad(%s, [%s]%s)", x.name, text_string(&widths),
                    draw_word(g, "  ,constant_values=1 ,mode='edge'"));
}

static const char *concatenate(Generator *g, Operand x) {
  int axis = draw_axis(g, x), count = (int)draw_between(g, 2, chance(g, 90) ? 3 : 12),
      place = (int)draw_below(g, count);
  bool stacks = chance(g, 25);
  Text pieces = {.cx = g->cx};
  for (int i = 0; i < count; i++) {
    Shape shape = x.shape;
    if (!stacks && chance(g, 50))
      shape = shape_with(g->cx, shape, axis, draw_between(g, 0, shape.dims[axis]));
    text_printf(&pieces, "%s, ", i == place ? x.name : operand_shaped(g, x.dtype, shape, false).name);
  }
  return EXPRESSION("mx.%s([%s], %d)", stacks ? "stack" : "concatenate", text_string(&pieces),
                    axis + (stacks && chance(g, 50)));
}

static const char *repeat(Generator *g, Operand x) {
  int axis = draw_axis(g, x), times = (int)draw_between(g, 2, 3);
  if (chance(g, 40)) return EXPRESSION("mx.roll(%s, %d, %d)", x.name, (int)draw_between(g, -5, 5), axis);
  return chance(g, 50) ? EXPRESSION("mx.repeat(%s, %d, %d)", x.name, times, axis)
                       : EXPRESSION("mx.tile(%s, %d)", x.name, times);
}

// Indices below `extent`, which is positive, computed from any variable of the shape.
static const char *draw_indices(Generator *g, Shape shape, int64_t extent) {
  const char *source = operand_shaped(g, DT_INT32, shape, false).name;
  if (chance(g, 20))
    return EXPRESSION("%s.astype(mx.int64) %% %lld - %lld", source, (long long)extent, (long long)extent);
  return EXPRESSION("(%s.astype(mx.%s) * 37) %% %lld", source, draw_word(g, "int32 int32 uint32 int64"),
                    (long long)extent);
}

typedef struct {
  int axis;
  const char *indices;
  Shape selected;
} Selection;

// With `is_along`, an index for each element; otherwise one for each slice.
static bool draw_selection(Generator *g, Operand x, bool is_along, Selection *selection) {
  int axis = draw_axis(g, x);
  int64_t extent = x.shape.dims[axis];
  if (!extent) return false;
  int64_t count = chance(g, 30) ? extent : draw_extent(g, g->budget / max64(shape_size(x.shape) / extent, 1));
  Shape selected = shape_with(g->cx, x.shape, axis, count);
  *selection = (Selection){axis, draw_indices(g, is_along ? selected : SHAPE(count), extent), selected};
  return true;
}

static const char *gather(Generator *g, Operand x) {
  bool is_along = chance(g, 40);
  Selection s;
  if (!draw_selection(g, x, is_along, &s)) return NULL;
  return EXPRESSION("mx.take%s(%s, %s, %d)", is_along ? "_along_axis" : "", x.name, s.indices, s.axis);
}

static const char *gather_points(Generator *g, Operand x) {
  if (!x.shape.dims[0] || !x.shape.dims[1]) return NULL;
  Shape shape = SHAPE(draw_extent(g, x.shape.dims[0] * x.shape.dims[1]));
  const char *rows = draw_indices(g, shape, x.shape.dims[0]);
  return EXPRESSION("%s[%s, %s]", x.name, rows, draw_indices(g, shape, x.shape.dims[1]));
}

static const char *assign(Generator *g, Operand x, const char *subscripts, Shape selected) {
  const char *value = operand_shaped(g, x.dtype, selected, true).name;
  if (chance(g, 45))
    return EXPRESSION("mx.array(%s)\nv%zu[%s] = %s", x.name, g->script.count, subscripts, value);
  return EXPRESSION("%s.at[%s].%s(%s)", x.name, subscripts,
                    draw_word(g, "add add add subtract multiply maximum minimum"), value);
}

static const char *update(Generator *g, Operand x) {
  Shape selected;
  const char *subscripts = draw_subscripts(g, x, &selected);
  return assign(g, x, subscripts, selected);
}

static const char *scatter(Generator *g, Operand x) {
  bool is_along = chance(g, 30);
  Selection s;
  if (!draw_selection(g, x, is_along, &s)) return NULL;
  if (is_along)
    return EXPRESSION("mx.put_along_axis(%s, %s, %s, %d)", x.name, s.indices,
                      operand_shaped(g, x.dtype, s.selected, false).name, s.axis);
  return assign(g, x, EXPRESSION("%.*s%s", 3 * s.axis, ":, :, :, :, :, :, ", s.indices), s.selected);
}

// Updates that read the array itself, where they write or elsewhere.
static const char *update_from_itself(Generator *g, Operand x) {
  int64_t extent = x.shape.dims[0], length = draw_between(g, 1, max64(extent / 2, 1));
  if (!extent) return NULL;
  Text text = {.cx = g->cx};
  text_printf(&text, "mx.array(%s)", x.name);
  for (int64_t turns = draw_between(g, 2, 3); turns > 0; turns--) {
    const char *places[2];
    for (int i = 0; i < 2; i++) {
      long long first = draw_below(g, extent - length + 1);
      places[i] = i && chance(g, 35) ? places[0]
                  : chance(g, 70)    ? EXPRESSION("%lld:%lld", first, first + length)
                                     : draw_indices(g, SHAPE(length), extent);
    }
    text_printf(&text, "\nv@[%s] = v@[%s]%s", places[0], places[1], draw_word(g, " *3 +1 [::-1]"));
  }
  Text named = {.cx = g->cx}; // the inputs that the indices added have taken names before it
  for (const char *c = text_string(&text); *c; c++)
    *c == '@' ? text_printf(&named, "%zu", g->script.count) : text_printf(&named, "%c", *c);
  return text_string(&named);
}

// As the input side of a recurrent layer.
static const char *loop_of_products(Generator *g, Operand x) {
  int axis = (int)draw_below(g, x.shape.rank - 1);
  int64_t turns = x.shape.dims[axis], depth = x.shape.dims[x.shape.rank - 1];
  if (!dtype_is_float(x.dtype) || turns < 8 || turns > 40 || !depth) return NULL;
  const char *w = operand_shaped(g, x.dtype, SHAPE(draw_between(g, 1, 2 * depth), depth), false).name;
  const char *row = EXPRESSION("%s[%.*st]", x.name, 3 * axis, ":, :, :, :, :, :, ");
  return EXPRESSION("mx.stack([%s for t in range(%d, %d)])",
                    chance(g, 50) ? EXPRESSION("%s @ %s.T", row, w)
                                  : EXPRESSION("mx.addmm(%s[:, 0], %s, %s.T)", w, row, w),
                    chance(g, 30), (int)turns);
}

// Turns that differ in their constants and offsets. The sort ends each one's kernel.
static const char *loop_of_turns(Generator *g, Operand x) {
  int64_t turns = min64(x.shape.dims[0], 7);
  if (turns < 4) return NULL;
  return EXPRESSION("mx.stack([mx.sort(%s[t] %s (t + %s) - %s[%s]) for t in range(%d)])", x.name,
                    draw_word(g, "* +"), draw_word(g, "2 1.5"), x.name, draw_word(g, "0 -t t//2"),
                    (int)turns);
}

// Many updates to each place, so that runs are long.
static const char *histogram(Generator *g, Operand x) {
  int64_t bins = draw_between(g, 1, chance(g, 80) ? 9 : 300);
  const char *indices = draw_indices(g, SHAPE(x.shape.dims[0]), bins);
  return EXPRESSION("mx.zeros(%s, %s.dtype).at[%s].%s(%s)",
                    shape_text(g->cx, shape_with(g->cx, x.shape, 0, bins)), x.name, indices,
                    draw_word(g, "add add add maximum minimum"), chance(g, 30) ? "3" : x.name);
}

static const char *moving_window(Generator *g, Operand x) {
  int axis = draw_axis(g, x);
  int64_t extent = x.shape.dims[axis], length = draw_between(g, 1, extent);
  if (!extent) return NULL;
  Shape window = shape_with(g->cx, x.shape, axis, length);
  const char *start =
      EXPRESSION("%s.astype(mx.int32) %% %lld", operand_shaped(g, DT_INT32, SHAPE(1), false).name,
                 (long long)(extent - length + 1));
  if (chance(g, 50))
    return EXPRESSION("mx.slice(%s, %s, [%d], %s)", x.name, start, axis, shape_text(g->cx, window));
  return EXPRESSION("mx.slice_update(%s, %s, %s, [%d])", x.name,
                    operand_shaped(g, x.dtype, window, false).name, start, axis);
}

const RecipeRow movement_recipes[] = {
    {transpose, 16, 2},  {reshape, 10, 0},         {regroup, 10, 1},      {broadcast, 8, 0},
    {slice, 16, 1},      {stencil, 3, 1},          {as_strided, 2, 0},    {pad, 7, 1},
    {concatenate, 9, 1}, {repeat, 4, 1},           {gather, 7, 1},        {gather_points, 2, 2},
    {update, 6, 1},      {scatter, 5, 1},          {moving_window, 2, 1}, {update_from_itself, 4, 1},
    {histogram, 4, 1},   {loop_of_products, 3, 2}, {loop_of_turns, 3, 2}, {0},
};
