#include "ops/transforms/custom.h"

#include "ops/gradients/rules.h"

typedef struct {
  GradientRule *rule; // first, where the gradient of a COPY looks for it
  CustomCall *call;
  int64_t place;
} CustomAttrs;

// The backward pass meets the outputs and then at once their hub, which thus has all cotangents together.
static void gradient_custom(const Pullback *p) {
  const CustomAttrs *attrs = p->node->attrs;
  CustomCall *call = attrs->call;
  if (attrs->place != CUSTOM_HUB) {
    call->cotangents[attrs->place] = p->cotangent;
    p->gradients[1] = p->operands[1];
    return;
  }
  Node **cotangents = call->cotangents;
  call->cotangents = NEW_ARRAY(p->g->cx, Node *, call->output_count);
  call->pull_back(call, cotangents, p->gradients + 1);
}

static Node *build_part(Graph *g, CustomCall *call, int64_t place, Node **operands, size_t count) {
  CustomAttrs attrs = {gradient_custom, call, place};
  operands[0] = build_stop_gradient(g, operands[0]);
  return graph_add(g, (Node){.prim = PRIM_COPY,
                             .dtype = operands[0]->dtype,
                             .shape = operands[0]->shape,
                             .operand_count = (int)count,
                             .operands = operands,
                             WITH_ATTRS(attrs)});
}

void build_custom(Graph *g, CustomCall *call, Node **outputs) {
  Node **operands = NEW_ARRAY(g->cx, Node *, call->input_count + 1);
  operands[0] = build_number(g, DT_FLOAT32, 0);
  for (size_t i = 0; i < call->input_count; i++) operands[i + 1] = call->inputs[i];
  call->cotangents = NEW_ARRAY(g->cx, Node *, call->output_count);
  Node *hub = build_part(g, call, CUSTOM_HUB, operands, call->input_count + 1);
  for (size_t i = 0; i < call->output_count; i++)
    outputs[i] = build_part(g, call, (int64_t)i, (Node *[]){outputs[i], hub}, 2);
}

CustomCall *custom_call_of(const Node *node, int64_t *place) {
  const CustomAttrs *attrs = node->attrs;
  if (node->prim != PRIM_COPY || node->attrs_size != sizeof *attrs || attrs->rule != gradient_custom)
    return NULL;
  *place = attrs->place;
  return attrs->call;
}
