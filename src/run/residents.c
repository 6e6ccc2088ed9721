#include "run/residents.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"

#define LEAST_SHARED_CONSTANT (16 << 10) // bytes

typedef struct Resident {
  struct Resident *next;
  Residents *owner;
  Context cx;
  XXH128_hash_t key;
  const char *state_type; // NULL unless it is a state
  void *address;
  int users;
} Resident;

struct Residents {
  Context *cx;
  Device *device;
  bool is_for_stream;
  Resident *first;
};

static void drop(Resident *resident) {
  Resident **link = &resident->owner->first;
  while (*link != resident) link = &(*link)->next;
  *link = resident->next;
  context_release(&resident->cx);
  free(resident);
}

static void drop_all(void *argument) {
  Residents *residents = argument;
  while (residents->first) drop(residents->first);
}

static void leave(void *argument) {
  Resident *resident = argument;
  if (!--resident->users && resident->owner->is_for_stream && !resident->state_type) drop(resident);
}

Residents *residents_new(Context *cx, Device *device, bool is_for_stream) {
  Residents *residents = COPY_ARRAY(cx, &((Residents){cx, device, is_for_stream, NULL}), 1);
  context_defer(cx, drop_all, residents);
  return residents;
}

static Resident *find(const Residents *residents, XXH128_hash_t key) {
  Resident *resident = residents->first;
  while (resident && !XXH128_isEqual(resident->key, key)) resident = resident->next;
  return resident;
}

static XXH128_hash_t state_key(const char *name) { return XXH3_128bits_withSeed(name, strlen(name), 1); }

bool residents_have_state(const Residents *residents, const char *name) {
  return find(residents, state_key(name));
}

// It has no address yet if it is new.
static Resident *use(Residents *residents, Program *program, XXH128_hash_t key) {
  Resident *resident = find(residents, key);
  if (!resident) {
    resident = malloc(sizeof *resident);
    if (!resident) fail_machine(program->cx, "out of memory");
    *resident =
        (Resident){.next = residents->first, .owner = residents, .cx.parent = residents->cx, .key = key};
    residents->first = resident;
  }
  resident->users++;
  context_defer(program->cx, leave, resident);
  return resident;
}

static bool is_read_in_place(const Device *device, Tensor t) {
  return device->backend->reads_in_place && (uintptr_t)t.data % (unsigned)dtype_size(t.dtype) == 0;
}

static void *hold(Resident *resident, Tensor t) {
  Device *device = resident->owner->device;
  return device->backend->hold(&resident->cx, device, t.data, (int64_t)tensor_bytes(t));
}

static void *share_constant(Residents *residents, Program *program, const Buffer *buffer) {
  if (!buffer->node) return NULL;
  Tensor t = {buffer->node->dtype, buffer->node->shape, buffer->data};
  if (buffer->bytes < LEAST_SHARED_CONSTANT || is_read_in_place(residents->device, t)) return NULL;
  Resident *resident = use(residents, program, XXH3_128bits_withSeed(t.data, tensor_bytes(t), 2));
  if (!resident->address) resident->address = hold(resident, t);
  return resident->address;
}

static void *share_input(Residents *residents, Program *program, const Buffer *buffer, Inputs *inputs,
                         Tensor value) {
  const GraphInput *input = &program->plan->graph->inputs.items[buffer->input];
  bool is_state = buffer->is_state || input->source.initial;
  if (input->source.kind == FROM_SEED ||
      (is_state ? !residents->is_for_stream : inputs_is_fleeting(inputs, buffer->input)))
    return NULL;
  const char *identity = is_state ? input->name : inputs_identity(program->cx, inputs, buffer->input);
  Resident *resident =
      use(residents, program, is_state ? state_key(identity) : XXH3_128bits(identity, strlen(identity)));
  const char *type = type_text(program->cx, input->node->dtype, input->node->shape);
  if (resident->state_type && strcmp(resident->state_type, type) != 0)
    fail(program->cx, input->node->at, "the state '%s' is %s, and cannot become %s", input->name,
         resident->state_type, type);
  if (resident->address) return resident->address;

  Context *made = context_scratch(&resident->cx);
  if (!value.data) value = inputs_make(made, inputs, buffer->input);
  if (!is_state && is_read_in_place(residents->device, value)) return resident->address = (void *)value.data;
  resident->address = hold(resident, value);
  context_release(made);
  if (is_state) resident->state_type = format_string(&resident->cx, "%s", type);
  return resident->address;
}

static void **share_derived(Program *program, const char *name, Context **owner) {
  Resident *resident = use(program->sharer, program, XXH3_128bits_withSeed(name, strlen(name), 3));
  *owner = &resident->cx;
  return &resident->address;
}

void residents_share(Residents *residents, Program *program, Inputs *inputs, const Tensor *values) {
  const Plan *plan = program->plan;
  program->share = share_derived;
  program->sharer = residents;
  program->shared = NEW_ARRAY(program->cx, void *, plan->buffers.count);
  for (size_t id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = &plan->buffers.items[id];
    if (buffer->kind == BUFFER_ARENA || !buffer->bytes) continue;
    program->shared[id] = buffer->kind == BUFFER_CONSTANT
                              ? share_constant(residents, program, buffer)
                              : share_input(residents, program, buffer, inputs, values[buffer->input]);
  }
}
