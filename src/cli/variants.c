#include "cli/variants.h"

#include <string.h>

#include "base/numbers.h"
#include "io/convert.h"
#include "run/conversion.h"
#include "run/names.h"
#include "run/requests.h"

#define MOST_VARIANTS 128
#define MOST_KEPT_BYTES                                                                                      \
  (2LL << 30) // of their own memory together, and no more than a quarter of what is free

// An array of the request.
typedef struct {
  const GraphInput *input; // NULL if the graph has no use for it
  Tensor built_in;         // has data if its value shaped the graph
} Slot;

typedef struct {
  Context cx;
  Job job;
  const char *key; // NULL while the place is free
  Slot *slots;
  int64_t last_use, bytes;
} Variant;

struct Variants {
  Job *job;
  Residents *residents;
  FileCache files;
  int64_t uses, byte_budget;
  Variant all[MOST_VARIANTS];
};

static void forget(Variant *variant) {
  context_release(&variant->cx);
  *variant = (Variant){0};
}

static void forget_all(void *argument) {
  Variants *variants = argument;
  for (size_t i = 0; i < MOST_VARIANTS; i++) forget(&variants->all[i]);
}

Variants *variants_new(Job *job) {
  Variants *variants = NEW(job->cx, Variants);
  variants->job = job;
  variants->files.cx = context_scratch(job->cx);
  variants->residents = residents_new(job->cx, job->device, true);
  context_defer(job->cx, forget_all, variants);
  int64_t free_bytes = job->device->backend->free_bytes(job->device);
  variants->byte_budget = free_bytes ? min64(free_bytes / 4, MOST_KEPT_BYTES) : MOST_KEPT_BYTES;
  return variants;
}

// The names and shapes, and the types where the request has any.
static const char *key_of(Context *cx, const GivenList *request) {
  Text key = {.cx = cx};
  FOR_EACH (given, request) {
    text_printf(&key, "%zu:%s", strlen(given->name), given->name);
    const Tensor *array = given->json ? NULL : &given->file.tensors.items[0].tensor;
    if (array && !given->is_table) text_append(&key, type_text(cx, array->dtype, array->shape));
    for (int axis = 0; array && given->is_table && axis < array->shape.rank; axis++)
      text_printf(&key, " %zu", (size_t)array->shape.dims[axis]);
    for (const Json *list = given->json; list && list->kind == JSON_LIST;
         list = list->count ? list->items : NULL)
      text_printf(&key, " %zu", list->count);
    text_append(&key, ";");
  }
  return text_string(&key);
}

static Tensor value_for(Context *cx, const GraphInput *input, const Given *given) {
  const Node *node = input->node;
  if (given->json)
    return tensor_filled(cx, read_literal(cx, given->json, node->dtype, node->shape), node->shape);
  Offer offer = {given->file.tensors.items[0], "<stdin>", given->is_table};
  if (!given->is_table) offer_check(cx, input, &offer);
  return offer_convert(cx, input, &offer);
}

static bool serves(const Variant *variant, Context *cx, const char *key, const GivenList *request) {
  if (!variant->key || strcmp(variant->key, key) != 0) return false;
  for (size_t i = 0; i < request->count; i++) {
    const Slot *slot = &variant->slots[i];
    if (slot->built_in.data &&
        memcmp(slot->built_in.data, value_for(cx, slot->input, &request->items[i]).data,
               tensor_bytes(slot->built_in)) != 0)
      return false;
  }
  return true;
}

// A free place, made by forgetting the least recently used until the rest are within the bounds.
static Variant *make_room(Variants *variants) {
  for (;;) {
    Variant *vacant = NULL, *oldest = NULL;
    int64_t bytes = 0;
    for (Variant *variant = variants->all; variant < variants->all + MOST_VARIANTS; variant++) {
      bytes += variant->bytes;
      if (!variant->key) vacant = variant;
      if (variant->key && variant->last_use < variants->uses &&
          (!oldest || variant->last_use < oldest->last_use))
        oldest = variant;
    }
    if (!oldest || (vacant && bytes <= variants->byte_budget)) return vacant;
    forget(oldest);
  }
}

// The request's arrays go before the command line's.
static GivenList with_command_line(Context *cx, const GivenList *request, const GivenList *command_line) {
  GivenList all = {0};
  Map named = {0};
  FOR_EACH (given, request) {
    PUSH(cx, &all, *given);
    map_put_name(cx, &named, given->name, cx);
  }
  FOR_EACH (given, command_line)
    if (!given->name || !map_get_name(&named, given->name)) PUSH(cx, &all, *given);
  return all;
}

static Slot *find_slots(const Job *job, const GivenList *request) {
  Context *cx = job->cx;
  Map inputs = {0}, built_in = {0};
  FOR_EACH (input, &job->graph->inputs) map_put_name(cx, &inputs, input->name, (void *)input);
  FOR_EACH (name, &job->file.built_in_inputs) map_put_name(cx, &built_in, *name, cx);
  Slot *slots = NEW_ARRAY(cx, Slot, request->count);
  NameList unknown = {.text.cx = cx};
  for (size_t i = 0; i < request->count; i++) {
    const Given *given = &request->items[i];
    slots[i].input = map_get_name(&inputs, given->name);
    if (!slots[i].input) names_add(&unknown, given->name);
    if (slots[i].input && map_get_name(&built_in, given->name))
      slots[i].built_in = value_for(cx, slots[i].input, given);
  }
  if (unknown.count && unknown.count == request->count)
    fail(cx, NOWHERE, "none of its arrays is an input: it has %s", names_text(&unknown));
  return slots;
}

static Variant *compile_variant(Variants *variants, const char *key, Bytes bytes) {
  Variant *variant = make_room(variants);
  Context *cx = &variant->cx;
  cx->parent = variants->job->cx;
  // The graph may keep parts of the request that it was built for.
  GivenList request =
      request_parse(cx, (Bytes){duplicate(cx, bytes.bytes, bytes.size, 1), bytes.size}, false);
  const Job *whole = variants->job;
  Job *job = &variant->job;
  *job = (Job){.cx = cx,
               .request = whole->request,
               .device = whole->device,
               .run = whole->run,
               .path = whole->path,
               .bytes = whole->bytes,
               .given = with_command_line(cx, &request, &whole->given),
               .files = &variants->files,
               .is_repeat = variants->uses > 0};
  job_build(job);
  variant->slots = find_slots(job, &request);
  job->evaluation = evaluation_compile(cx, job->graph, job->device, job->request->compile);
  job->evaluation->residents = variants->residents;
  evaluation_load(job->evaluation, job->inputs);
  variant->key = copy_string(cx, key, strlen(key));
  variant->bytes = job->evaluation->plan->arena_bytes + (int64_t)cx->allocated;
  return variant;
}

Job *variants_prepare(Variants *variants, Context *cx, Bytes bytes) {
  GivenList request = request_parse(cx, bytes, true);
  const char *key = key_of(cx, &request);
  Variant *variant = variants->all + MOST_VARIANTS - 1;
  while (variant > variants->all && !serves(variant, cx, key, &request)) variant--;
  if (variant == variants->all && !serves(variant, cx, key, &request))
    variant = compile_variant(variants, key, bytes);
  variant->last_use = ++variants->uses;

  // All are checked before any is written, so that a bad request leaves the state alone.
  Tensor *values = NEW_ARRAY(cx, Tensor, request.count);
  for (size_t i = 0; i < request.count; i++)
    if (variant->slots[i].input) values[i] = value_for(cx, variant->slots[i].input, &request.items[i]);
  for (size_t i = 0; i < request.count; i++)
    if (variant->slots[i].input)
      evaluation_write(variant->job.evaluation,
                       (size_t)(variant->slots[i].input - variant->job.graph->inputs.items), values[i].data);
  return &variant->job;
}
