#include "run/inputs.h"

#include <string.h>

#include "base/console.h"
#include "base/map.h"
#include "base/suggest.h"
#include "base/text.h"
#include "io/convert.h"
#include "io/digits.h"
#include "read/read.h"
#include "run/draw.h"
#include "run/outputs.h"

#define MAX_NAMES_SHOWN 6

typedef struct {
  GraphInput input;
  bool is_wanted;
  const Given *given; // what bound it
  NamedTensor array;  // as given
  Tensor value;       // has no data until it is made
} Binding;

struct Inputs {
  Context *cx;
  uint64_t seed;
  VEC(Binding) bindings;
};

// The first few of many names, for a message.
typedef struct {
  Text text;
  size_t count;
} NameList;

static void add_name(NameList *list, const char *name) {
  if (list->count++ < MAX_NAMES_SHOWN) text_printf(&list->text, "%s'%s'", list->count > 1 ? ", " : "", name);
}

static const char *names_text(const NameList *list) {
  if (list->count <= MAX_NAMES_SHOWN) return list->count ? text_string(&list->text) : "none";
  return format_string(list->text.cx, "%s and %zu more", text_string(&list->text),
                       list->count - MAX_NAMES_SHOWN);
}

static bool is_users(const Binding *binding) { return binding->input.source.kind != FROM_SEED; }

static const char *input_names(const Inputs *inputs) {
  NameList names = {.text.cx = inputs->cx};
  FOR_EACH (binding, &inputs->bindings)
    if (is_users(binding)) add_name(&names, binding->input.name);
  return names_text(&names);
}

static bool holds_fp8_for(const NamedTensor *array, DType dtype) { return array->fp8 && dtype != DT_UINT8; }

// Fails unless the array can be the input's value. True if it has to be converted.
static bool check_array(Context *cx, const GraphInput *input, const NamedTensor *array, const char *path) {
  const Node *node = input->node;
  tensor_check_readable(cx, array, path);
  Tensor t = array->tensor;
  bool is_float = dtype_is_float(t.dtype) || holds_fp8_for(array, node->dtype);
  bool converts = is_float ? dtype_is_float(node->dtype) : dtype_is_integer(t.dtype);
  if (!shape_equal(t.shape, node->shape) || (t.dtype != node->dtype && !converts))
    fail(cx, node->at, "input '%s' is %s, but '%s' gives %s%s", input->name,
         type_text(cx, node->dtype, node->shape), path, type_text(cx, t.dtype, t.shape),
         array->fp8 ? " of 8-bit floats" : "");
  if (t.dtype == node->dtype) return false;
  int64_t misfit = is_float ? -1 : tensor_first_misfit(t, node->dtype);
  if (misfit >= 0)
    fail(cx, node->at, "input '%s' is %s, which cannot hold the %s that '%s' gives as element %lld",
         input->name, dtype_name(node->dtype), scalar_digits(t.dtype, tensor_element(t, misfit)).text, path,
         (long long)misfit);
  return true;
}

static const char *conversion_text(Context *cx, const NamedTensor *array, DType dtype) {
  return format_string(cx, "from %s to %s", array->fp8 ? "8-bit floats" : dtype_name(array->tensor.dtype),
                       dtype_name(dtype));
}

static Tensor converted(Context *cx, const NamedTensor *array, DType dtype) {
  Tensor t = holds_fp8_for(array, dtype) ? tensor_from_fp8(cx, array->tensor, array->fp8) : array->tensor;
  return tensor_convert(cx, t, dtype);
}

static Tensor from_own_file(Context *cx, const GraphInput *input) {
  const char *path = input->source.path;
  TensorFile file = tensors_read(cx, path, input->node->at);
  const NamedTensor *array = file.is_single ? file.tensors.items : tensors_find(&file.tensors, input->name);
  if (!array) fail(cx, input->node->at, "'%s' has no array named '%s'", path, input->name);
  if (check_array(cx, input, array, path))
    console_note(cx, "converted '%s' %s", input->name, conversion_text(cx, array, input->node->dtype));
  return converted(cx, array, input->node->dtype);
}

_Noreturn static void fail_missing(Context *cx, const GraphInput *input, const char *hint) {
  fail(cx, input->node->at, "input '%s' (%s) has no value%s; give one with --input, or use --random-inputs",
       input->name, type_text(cx, input->node->dtype, input->node->shape), hint);
}

Tensor input_value(Context *cx, const GraphInput *input, uint64_t seed) {
  switch (input->source.kind) {
  case FROM_TENSOR: return tensor_filled(cx, input->source.tensor, input->node->shape);
  case FROM_FILE: return from_own_file(cx, input);
  case FROM_NORMAL:
  case FROM_UNIFORM: return draw_input(cx, input, seed);
  case FROM_SEED: {
    uint32_t *key = NEW_ARRAY(cx, uint32_t, 2);
    draw_key(seed, 0, key);
    return (Tensor){DT_UINT32, input->node->shape, key};
  }
  default: fail_missing(cx, input, "");
  }
}

// A name on the command line wins over a file that happens to hold it.
static void bind(Context *cx, Binding *binding, const Given *given, NamedTensor array) {
  const Given *earlier = binding->given;
  if (earlier && !earlier->name == !given->name)
    fail(cx, NOWHERE, "input '%s' is given twice, by '%s' and by '%s'", binding->input.name,
         earlier->path ? earlier->path : earlier->literal, given->path ? given->path : given->literal);
  if (earlier && earlier->name) return;
  binding->given = given;
  binding->array = array;
}

static void bind_named(Inputs *inputs, const Map *by_name, const Given *given) {
  Context *cx = inputs->cx;
  Binding *binding = map_get_name(by_name, given->name);
  if (!binding) {
    Suggestion near = {.wrong = given->name};
    FOR_EACH (known, &inputs->bindings) suggestion_offer(&near, known->input.name);
    fail(cx, NOWHERE, "the graph has no input '%s'%s", given->name,
         near.best ? suggestion_text(cx, &near) : format_string(cx, "; it has %s", input_names(inputs)));
  }
  if (given->path) {
    bind(cx, binding, given, given->file.tensors.items[0]);
    return;
  }
  const Node *node = binding->input.node;
  Tensor literal = read_literal(cx, given->json, node->dtype, node->shape);
  bind(cx, binding, given, (NamedTensor){.name = given->name, .tensor = literal});
}

static void bind_file(Inputs *inputs, const Map *by_name, const Given *given) {
  Context *cx = inputs->cx;
  if (given->file.is_single)
    fail(cx, NOWHERE, "a .npy file names no input: write --input NAME=%s; the graph has %s", given->path,
         input_names(inputs));
  NameList unknown = {.text.cx = cx};
  FOR_EACH (array, &given->file.tensors) {
    Binding *binding = map_get_name(by_name, array->name);
    if (binding)
      bind(cx, binding, given, *array);
    else
      add_name(&unknown, array->name);
  }
  if (unknown.count == given->file.tensors.count && (unknown.count || by_name->count))
    fail(cx, path_loc(cx, given->path), "none of its arrays is an input: it has %s, and the graph has %s",
         names_text(&unknown), input_names(inputs));
}

static void check_bound(Inputs *inputs) {
  NameList names = {.text.cx = inputs->cx};
  const char *how = NULL;
  FOR_EACH (binding, &inputs->bindings) {
    if (!binding->given || !binding->given->path) continue;
    if (!check_array(inputs->cx, &binding->input, &binding->array, binding->given->path)) continue;
    const char *this_way = conversion_text(inputs->cx, &binding->array, binding->input.node->dtype);
    how = !how || !strcmp(how, this_way) ? this_way : "to the declared types";
    add_name(&names, binding->input.name);
  }
  if (how) console_note(inputs->cx, "converted %s %s", names_text(&names), how);
}

// A name among the given files that may have been meant for this input.
static const char *near_miss(Context *cx, const char *name, const GivenList *list, const Map *by_name) {
  Suggestion near = {.wrong = name};
  FOR_EACH (given, list)
    FOR_EACH (array, &given->file.tensors)
      if (!map_get_name(by_name, array->name)) suggestion_offer(&near, array->name);
  return near.best ? format_string(cx, ", though a file has '%s'", near.best) : "";
}

static void settle_unbound(Inputs *inputs, const GivenList *given, const Map *by_name, bool draws_missing) {
  NameList drawn = {.text.cx = inputs->cx};
  FOR_EACH (binding, &inputs->bindings) {
    InputSource *source = &binding->input.source;
    if (binding->given || !binding->is_wanted) continue;
    if (source->kind == FROM_NOWHERE && !draws_missing)
      fail_missing(inputs->cx, &binding->input, near_miss(inputs->cx, binding->input.name, given, by_name));
    // Integers are often indices, and 0 and 1 are the likeliest to be in range.
    if (source->kind == FROM_NOWHERE)
      *source = dtype_is_inexact(binding->input.node->dtype)
                    ? (InputSource){.kind = FROM_NORMAL, .deviation = 1}
                    : (InputSource){.kind = FROM_UNIFORM, .last = 1};
    if (source->kind == FROM_NORMAL || source->kind == FROM_UNIFORM) add_name(&drawn, binding->input.name);
  }
  if (drawn.count && given->count)
    console_note(inputs->cx, "not given by --input, so drawn at random: %s", names_text(&drawn));
}

Inputs *inputs_bind(Context *cx, const Graph *graph, const GivenList *given, BindOptions options) {
  Inputs *inputs = NEW(cx, Inputs);
  *inputs = (Inputs){.cx = cx, .seed = options.seed};
  const bool *needed = nodes_needed(graph);
  FOR_EACH (input, &graph->inputs) {
    bool is_optional = options.skips_unused || input->source.only_if_used;
    PUSH(cx, &inputs->bindings,
         (Binding){.input = *input, .is_wanted = needed[input->node->id] || !is_optional});
  }
  Map by_name = {0};
  FOR_EACH (binding, &inputs->bindings)
    if (is_users(binding)) map_put_name(cx, &by_name, binding->input.name, binding);

  FOR_EACH (item, given) (item->name ? bind_named : bind_file)(inputs, &by_name, item);
  check_bound(inputs);
  if (options.needs_values) settle_unbound(inputs, given, &by_name, options.draws_missing);
  return inputs;
}

uint64_t inputs_seed(const Inputs *inputs) { return inputs->seed; }

Tensor inputs_get(Inputs *inputs, size_t index) {
  Binding *binding = &inputs->bindings.items[index];
  const Node *node = binding->input.node;
  if (!binding->value.data)
    binding->value =
        binding->given
            ? tensor_filled(inputs->cx, converted(inputs->cx, &binding->array, node->dtype), node->shape)
            : input_value(inputs->cx, &binding->input, inputs->seed);
  return binding->value;
}

bool inputs_is_at_hand(const Inputs *inputs, size_t index) {
  const Binding *binding = &inputs->bindings.items[index];
  const GraphInput *input = &binding->input;
  if (binding->value.data || (!binding->given && input->source.kind == FROM_FILE)) return true;
  Tensor t = binding->given ? binding->array.tensor : input->source.tensor;
  return t.data && t.dtype == input->node->dtype && shape_equal(t.shape, input->node->shape);
}

TensorList inputs_list(Inputs *inputs) {
  TensorList list = {0};
  for (size_t i = 0; i < inputs->bindings.count; i++) {
    const Binding *binding = &inputs->bindings.items[i];
    if (binding->is_wanted && is_users(binding))
      PUSH(inputs->cx, &list, (NamedTensor){.name = binding->input.name, .tensor = inputs_get(inputs, i)});
  }
  return list;
}
