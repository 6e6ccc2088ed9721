#include "cpu/prepacked.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cpu/machine.h"

static const Layout *weights_layout(const Step *step, int core) {
  return &step->operands[core * step->call->operand_count + CONTRACTION_WEIGHTS];
}

static int64_t bytes_for(const Plan *plan, const Step *step, int core) {
  const Product *product = ((const CpuCode *)step->code)->product;
  if (!product || core >= product->cores || step < plan->steps.items + plan->hoisted_count) return 0;
  bool is_constant = plan->buffers.items[weights_layout(step, core)->buffer].kind == BUFFER_CONSTANT;
  return is_constant ? round_up(product->prepacked_bytes, BUFFER_ALIGNMENT) : 0;
}

// Equal for weights that are packed to the same bytes.
static const char *identity(Program *program, const Product *product, const Layout *layout) {
  const Buffer *buffer = &program->plan->buffers.items[layout->buffer];
  XXH128_hash_t hash = XXH3_128bits(buffer->data, (size_t)buffer->bytes);
  Text text = {.cx = program->cx};
  text_printf(&text, "%" PRIx64 " %" PRIx64 " %s as %s, %" PRId64 " bytes from %" PRId64, hash.high64,
              hash.low64, dtype_name(layout->dtype), dtype_name(product->prepacked_type),
              product->prepacked_bytes, layout->offset);
  text_printf(&text, " for %" PRId64, product->prepacked_partners);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    if (layout->strides[axis] || axis >= layout->shape.rank - 2)
      text_printf(&text, " %" PRId64 ":%" PRId64, layout->shape.dims[axis], layout->strides[axis]);
  return text_string(&text);
}

PrepackedCores *prepack_weights(Program *program, void *(*address_of)(const Program *, const Layout *)) {
  const Plan *plan = program->plan;
  PrepackedCores *all = NEW_ARRAY(program->cx, PrepackedCores, plan->steps.count);
  int64_t total = 0;
  FOR_EACH (step, &plan->steps)
    for (int core = 0; core < MAX_CORES; core++) total += bytes_for(plan, step, core);
  if (!total) return all;
  bool has_room = total <= (free_memory_bytes() - plan->peak_bytes) / 2;
  char *next = has_room && !program->share ? aligned_memory(program->cx, total) : NULL;
  FOR_EACH (step, &plan->steps)
    for (int core = 0; core < MAX_CORES; core++) {
      const Product *product = ((const CpuCode *)step->code)->product;
      int64_t bytes = bytes_for(plan, step, core);
      if (!bytes) continue;
      const Layout *layout = weights_layout(step, core);
      Context *owner = NULL;
      void *own = NULL, **copy = program->share
                                     ? program->share(program, identity(program, product, layout), &owner)
                                     : &own;
      if (!*copy && has_room) {
        *copy = owner ? aligned_memory(owner, bytes) : (next += bytes) - bytes;
        product_prepack(product, layout, address_of(program, layout), *copy);
      }
      all[step - plan->steps.items][core] = *copy;
    }
  return all;
}
