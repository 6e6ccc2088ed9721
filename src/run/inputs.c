#include "run/inputs.h"

#include <string.h>

#include "base/console.h"
#include "base/hash.h"
#include "base/suggest.h"
#include "io/convert.h"
#include "run/conversion.h"
#include "run/draw.h"
#include "run/names.h"
#include "run/outputs.h"

typedef struct {
  GraphInput input;
  bool is_wanted;
  const Given *given; // what bound it
  Offer offer;
  Tensor value; // has no data until it is made
} Binding;

struct Inputs {
  Context *cx;
  uint64_t seed;
  VEC(Binding) bindings;
  NameList unused; // arrays of the given files
};

static bool is_users(const Binding *binding) { return binding->input.source.kind != FROM_SEED; }

static const char *input_names(const Inputs *inputs) {
  NameList names = {.text.cx = inputs->cx};
  FOR_EACH (binding, &inputs->bindings)
    if (is_users(binding)) names_add(&names, binding->input.name);
  return names_text(&names);
}

static Tensor from_own_file(Context *cx, const GraphInput *input) {
  const char *path = input->source.path;
  TensorFile file = tensors_read(cx, path, input->node->at);
  const NamedTensor *array = file.is_single ? file.tensors.items : tensors_find(&file.tensors, input->name);
  if (!array) fail(cx, input->node->at, "'%s' has no array named '%s'", path, input->name);
  Offer offer = {.array = *array, .path = path};
  const char *how = offer_check(cx, input, &offer);
  if (how) console_note(cx, "converted '%s' %s", input->name, how);
  return offer_convert(cx, input, &offer);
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
  case FROM_NODE: // only a state that is empty, or that no step reads, comes here
    return (Tensor){input->node->dtype, input->node->shape, NEW_ARRAY(cx, char, node_bytes(input->node) + 1)};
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
  binding->offer = (Offer){array, given->path, given->is_table};
}

static void bind_named(Inputs *inputs, const Map *by_name, const Given *given) {
  Context *cx = inputs->cx;
  Binding *binding = map_get_name(by_name, given->name);
  if (!binding && given->is_fleeting && given->path) return; // as in any file of arrays
  if (!binding) {
    Suggestion near = {.wrong = given->name};
    FOR_EACH (known, &inputs->bindings) suggestion_offer(&near, known->input.name);
    fail(cx, NOWHERE, "the graph has no input '%s'%s", given->name,
         near.best ? suggestion_text(cx, &near) : format_string(cx, "; it has %s", input_names(inputs)));
  }
  if (!given->json) {
    bind(cx, binding, given, given->file.tensors.items[0]);
    return;
  }
  const Node *node = binding->input.node;
  Tensor literal = read_literal(cx, given->json, node->dtype, node->shape);
  bind(cx, binding, given, (NamedTensor){.name = given->name, .tensor = literal});
}

// Where a file has no X, its `next.X` stands for it.
static Binding *binding_for(const Map *by_name, const Map *in_file, const char *name) {
  Binding *binding = map_get_name(by_name, name);
  const char *state = state_fed_by(name);
  return binding || !state || map_get_name(in_file, state) ? binding : map_get_name(by_name, state);
}

static bool same_values(Tensor a, Tensor b) {
  return tensor_bytes(a) == tensor_bytes(b) && !memcmp(a.data, b.data, tensor_bytes(a));
}

static void bind_file(Inputs *inputs, const Map *by_name, const Given *given) {
  Context *cx = inputs->cx;
  if (given->file.is_single)
    fail(cx, NOWHERE, "the file names no input: write --input NAME=%s; the graph has %s", given->path,
         input_names(inputs));
  Map in_file = {0};
  FOR_EACH (array, &given->file.tensors) map_put_name(cx, &in_file, array->name, array);
  NameList unknown = {.text.cx = cx};
  FOR_EACH (array, &given->file.tensors) {
    Binding *binding = binding_for(by_name, &in_file, array->name);
    if (binding) {
      bind(cx, binding, given, *array);
      continue;
    }
    names_add(&unknown, array->name);
    names_add(&inputs->unused, array->name);
    const NamedTensor *state =
        state_fed_by(array->name) ? map_get_name(&in_file, state_fed_by(array->name)) : NULL;
    if (state && map_get_name(by_name, state->name) && !same_values(state->tensor, array->tensor))
      console_note(cx, "'%s' gives its '%s' and not its '%s', which differs", given->path, state->name,
                   array->name);
  }
  if (unknown.count == given->file.tensors.count && (unknown.count || by_name->count))
    fail(cx, path_loc(cx, given->path), "none of its arrays is an input: it has %s, and the graph has %s",
         names_text(&unknown), input_names(inputs));
}

static void check_bound(Inputs *inputs, bool is_quiet) {
  NameList names = {.text.cx = inputs->cx};
  const char *how = NULL;
  FOR_EACH (binding, &inputs->bindings) {
    const char *this_way = binding->given && !binding->given->json
                               ? offer_check(inputs->cx, &binding->input, &binding->offer)
                               : NULL;
    if (!this_way) continue;
    how = !how || !strcmp(how, this_way) ? this_way : "to the declared types";
    names_add(&names, binding->input.name);
  }
  if (how && !is_quiet) console_note(inputs->cx, "converted %s %s", names_text(&names), how);
}

// A name among the given files that may have been meant for this input.
static const char *near_miss(Context *cx, const char *name, const GivenList *list, const Map *by_name) {
  Suggestion near = {.wrong = name};
  FOR_EACH (given, list)
    FOR_EACH (array, &given->file.tensors)
      if (!map_get_name(by_name, array->name)) suggestion_offer(&near, array->name);
  return near.best ? format_string(cx, ", though a file has '%s'", near.best) : "";
}

static void give_missing_a_source(Inputs *inputs, const GivenList *given, const Map *by_name,
                                  bool draws_missing) {
  FOR_EACH (binding, &inputs->bindings) {
    if (binding->given || !binding->is_wanted || binding->input.source.kind != FROM_NOWHERE) continue;
    if (!draws_missing)
      fail_missing(inputs->cx, &binding->input, near_miss(inputs->cx, binding->input.name, given, by_name));
    // Integers are often indices, and 0 and 1 are the likeliest to be in range.
    binding->input.source = dtype_is_inexact(binding->input.node->dtype)
                                ? (InputSource){.kind = FROM_NORMAL, .deviation = 1}
                                : (InputSource){.kind = FROM_UNIFORM, .last = 1};
  }
}

// So that a misspelt weight shows.
static void note_unbound(const Inputs *inputs, const GivenList *given) {
  Context *cx = inputs->cx;
  bool has_bare_file = false;
  FOR_EACH (item, given) has_bare_file |= !item->name;
  NameList drawn = {.text.cx = cx}, kept = {.text.cx = cx};
  FOR_EACH (binding, &inputs->bindings) {
    const InputSource *source = &binding->input.source;
    if (binding->given || !binding->is_wanted || !is_users(binding)) continue;
    if (source->kind == FROM_NORMAL || source->kind == FROM_UNIFORM)
      names_add(&drawn, binding->input.name);
    else if (has_bare_file && (!source->only_if_used || inputs->unused.count))
      names_add(&kept, binding->input.name);
  }
  if (drawn.count && given->count)
    console_note(cx, "not given by --input, so drawn at random: %s", names_text(&drawn));
  if (kept.count) console_note(cx, "not given by --input, so as the graph declares: %s", names_text(&kept));
  if (drawn.count + kept.count && inputs->unused.count)
    console_note(cx, "given by --input, but not inputs of the graph: %s", names_text(&inputs->unused));
}

Inputs *inputs_bind(Context *cx, Graph *graph, const GivenList *given, BindOptions options) {
  Inputs *inputs = NEW(cx, Inputs);
  *inputs = (Inputs){.cx = cx, .seed = options.seed, .unused.text.cx = cx};
  FOR_EACH (input, &graph->inputs) PUSH(cx, &inputs->bindings, (Binding){.input = *input});
  Map by_name = {0};
  FOR_EACH (binding, &inputs->bindings)
    if (is_users(binding)) map_put_name(cx, &by_name, binding->input.name, binding);
  FOR_EACH (item, given) (item->name ? bind_named : bind_file)(inputs, &by_name, item);
  check_bound(inputs, options.is_quiet);

  for (size_t i = 0; i < inputs->bindings.count; i++)
    if (inputs->bindings.items[i].given) graph->inputs.items[i].source.initial = NULL;
  const bool *needed = nodes_needed(graph);
  FOR_EACH (binding, &inputs->bindings)
    binding->is_wanted =
        needed[binding->input.node->id] || !(options.skips_unused || binding->input.source.only_if_used);
  if (options.needs_values) give_missing_a_source(inputs, given, &by_name, options.draws_missing);
  if (options.needs_values && !options.is_quiet) note_unbound(inputs, given);
  return inputs;
}

uint64_t inputs_seed(const Inputs *inputs) { return inputs->seed; }

static Tensor value_of(Context *cx, const Inputs *inputs, const Binding *binding) {
  return binding->given ? offer_convert(cx, &binding->input, &binding->offer)
                        : input_value(cx, &binding->input, inputs->seed);
}

Tensor inputs_get(Inputs *inputs, size_t index) {
  Binding *binding = &inputs->bindings.items[index];
  if (!binding->value.data) binding->value = value_of(inputs->cx, inputs, binding);
  return binding->value;
}

bool inputs_is_at_hand(const Inputs *inputs, size_t index) {
  const Binding *binding = &inputs->bindings.items[index];
  const GraphInput *input = &binding->input;
  if (binding->value.data || (!binding->given && input->source.kind == FROM_FILE)) return true;
  Tensor t = binding->given ? binding->offer.array.tensor : input->source.tensor;
  return t.data && t.dtype == input->node->dtype && shape_equal(t.shape, input->node->shape);
}

// The numbers that were spelt out in the graph or on the command line, or NULL.
static const Tensor *literal_of(const Binding *binding) {
  if (binding->given) return binding->given->json ? &binding->offer.array.tensor : NULL;
  return binding->input.source.kind == FROM_TENSOR && !binding->input.source.only_if_used
             ? &binding->input.source.tensor
             : NULL;
}

Tensor inputs_make(Context *cx, const Inputs *inputs, size_t index) {
  const Binding *binding = &inputs->bindings.items[index];
  Tensor t = value_of(cx, inputs, binding);
  if (literal_of(binding) && literal_of(binding)->data == t.data)
    t.data = duplicate(cx, t.data, tensor_bytes(t), 1);
  return t;
}

const char *inputs_identity(Context *cx, const Inputs *inputs, size_t index) {
  const Binding *binding = &inputs->bindings.items[index];
  const InputSource *source = binding->given ? &(InputSource){0} : &binding->input.source;
  const Tensor *literal = literal_of(binding);
  uint64_t contents =
      literal ? XXH3_64bits(literal->data, tensor_bytes(*literal)) : (uintptr_t)source->tensor.data;
  return format_string(cx, "%s %d %llx %a %a %a %llx %llx %s %s",
                       type_text(cx, binding->input.node->dtype, binding->input.node->shape), source->kind,
                       (unsigned long long)contents, source->deviation, source->low, source->high,
                       (unsigned long long)source->first, (unsigned long long)source->last,
                       source->path ? source->path : "", binding->input.name);
}

bool inputs_is_fleeting(const Inputs *inputs, size_t index) {
  const Given *given = inputs->bindings.items[index].given;
  return given && given->is_fleeting;
}

TensorList inputs_list(Inputs *inputs) {
  TensorList list = {0};
  for (size_t i = 0; i < inputs->bindings.count; i++) {
    const Binding *binding = &inputs->bindings.items[i];
    if (binding->is_wanted && is_users(binding) &&
        (binding->given || binding->input.source.kind != FROM_NODE))
      PUSH(inputs->cx, &list, (NamedTensor){.name = binding->input.name, .tensor = inputs_get(inputs, i)});
  }
  return list;
}
