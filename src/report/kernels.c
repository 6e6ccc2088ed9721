#include "report/kernels.h"

#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "report/name_families.h"
#include "report/steps.h"

enum { MOST_OPS = 4, MOST_CALLERS = 2, MOST_ABSORBED = 24 };

const char *const work_kind_names[WORK_KIND_COUNT] = {[WORK_PRODUCTS] = "matrix products",
                                                      [WORK_ATTENTION] = "attention",
                                                      [WORK_CONVOLUTION] = "convolutions",
                                                      [WORK_REDUCTIONS] = "norms and reductions",
                                                      [WORK_ELEMENTWISE] = "elementwise",
                                                      [WORK_MOVEMENT] = "copies and indexing",
                                                      [WORK_OTHER] = "sorts, FFTs and factorisations"};

typedef VEC(const Node *) Nodes;

// How the plan's arrays stand to the graph as written.
typedef struct {
  const Source *home;
  const Node **origins; // by the id of a planned node: its own, or that of a reshape of it
  Map stored;           // the written nodes that are in a buffer, whatever their shape
} Origins;

// How much a primitive says about the kernel that holds it.
static int weight_of(const Node *node) {
  switch (node_kind(node)) {
  case KIND_SOURCE:
  case KIND_VIEW:
  case KIND_ALIAS: return 0;
  case KIND_MAP:
    return node->prim == PRIM_ASTYPE || node->prim == PRIM_CHECK_INDEX || node_size(node) <= 1 ? 1
           : prim_info[node->prim].cost > 4                                                    ? 3
                                                                                               : 2;
  case KIND_PICK:
  case KIND_UPDATE: return 3;
  case KIND_SWEEP: return 4;
  default: return node->prim == PRIM_GELU ? 3 : 5;
  }
}

// A call that took in a bias or an activation stands for the last of them. The others lie between that and
// the product in the graph as written.
static void add_absorbed(Context *cx, const Node *written, const Node *call, const Map *stored, Nodes *nodes,
                         int *budget) {
  if (!written || (*budget)-- <= 0 || node_kind(written) == KIND_SOURCE) return;
  bool is_epilogue =
      weight_of(written) < 4 && node_kind(written) != KIND_PICK && node_kind(written) != KIND_UPDATE;
  for (int i = 0; is_epilogue && i < written->operand_count; i++) {
    const Node *operand = written->operands[i];
    if (node_size(operand) == node_size(call) && operand->prim != PRIM_BROADCAST &&
        !map_get(stored, &operand, sizeof(Node *)))
      add_absorbed(cx, operand, call, stored, nodes, budget);
  }
  if (is_epilogue || written->prim == call->prim) PUSH(cx, nodes, written);
}

static Nodes nodes_of(Context *cx, const Step *step, const Origins *origins) {
  Nodes nodes = {0};
  int budget = MOST_ABSORBED;
  if (step->call)
    add_absorbed(cx, origins->origins[step->call->id], step->call, &origins->stored, &nodes, &budget);
  FOR_EACH (node, &nodes)
    if ((*node)->prim == step->call->prim) return nodes;
  nodes.count = 0;
  FOR_EACH (member, &step->members) PUSH(cx, &nodes, *member);
  return nodes;
}

static const char *op_of(const Node *node) {
  const char *name = node->op ? node->op : node_label(node), *dot = strrchr(name, '.');
  bool is_attention = node->prim == PRIM_ATTENTION || !strcmp(name, "fast.scaled_dot_product_attention");
  return is_attention ? "attention" : dot && dot[1] ? dot + 1 : name;
}

static bool is_in_gradient(const Node *node) { return node->caller && !node->caller->at.source; }

typedef struct {
  const char *name;
  int weight;
} WeighedOp;

// The weightiest few, in their order.
static const char *ops_text(Context *cx, Nodes nodes, const Node *lead) {
  VEC(WeighedOp *) ops = {0};
  Map by_name = {0};
  FOR_EACH (node, &nodes) {
    WeighedOp *op = map_get_name(&by_name, op_of(*node));
    if (!op) {
      op = COPY_ARRAY(cx, &(WeighedOp){.name = op_of(*node)}, 1);
      map_put_name(cx, &by_name, op->name, op);
      PUSH(cx, &ops, op);
    }
    if (weight_of(*node) > op->weight) op->weight = weight_of(*node);
  }
  int least = weight_of(lead) < 2 ? weight_of(lead) : 2;
  Text text = {.cx = cx};
  bool is_cut = false;
  FOR_EACH (op, &ops) {
    size_t ahead = 0;
    FOR_EACH (other, &ops)
      ahead += (*other)->weight > (*op)->weight || ((*other)->weight == (*op)->weight && other < op);
    if ((*op)->weight < least) continue;
    is_cut |= ahead >= MOST_OPS;
    if (ahead < MOST_OPS) text_printf(&text, "%s%s", text.length ? " + " : "", (*op)->name);
  }
  return format_string(cx, "%s%s%s", is_in_gradient(lead) ? "grad " : "", text_string(&text),
                       is_cut ? " + ..." : "");
}

static WorkKind kind_of(const Node *lead) {
  static const struct {
    const char *part; // of the name of an op, whose call or decomposition this is
    WorkKind kind;
  } parts[] = {{"attention", WORK_ATTENTION}, {"delta", WORK_ATTENTION}, {"conv", WORK_CONVOLUTION},
               {"matmul", WORK_PRODUCTS},     {"mm", WORK_PRODUCTS},     {"einsum", WORK_PRODUCTS},
               {"tensordot", WORK_PRODUCTS},  {"inner", WORK_PRODUCTS}};
  if (weight_of(lead) < 4)
    return node_kind(lead) == KIND_MAP && lead->prim != PRIM_ASTYPE && lead->prim != PRIM_CHECK_INDEX
               ? WORK_ELEMENTWISE
               : WORK_MOVEMENT;
  const char *name =
      node_kind(lead) == KIND_SWEEP && lead->prim != PRIM_SCAN ? op_of(lead) : node_label(lead);
  for (size_t i = 0; lead->prim != PRIM_SCAN && i < COUNT_OF(parts); i++)
    if (strcasestr(name, parts[i].part)) return parts[i].kind;
  return node_kind(lead) == KIND_CALL ? WORK_OTHER : WORK_REDUCTIONS;
}

static void append_line(Text *text, Loc at, const Source *home) {
  if (at.source != home) text_printf(text, "%s:", path_base_name(at.source->path));
  text_printf(text, "%u", at.line);
}

static const char *place_text(Context *cx, const Step *step, const Node *lead, const Source *home) {
  if (source_node(lead->at)) return source_node(lead->at);
  Text text = {.cx = cx};
  Loc last = lead->at;
  int shown = 0;
  for (const Caller *call = lead->caller; call && last.line && shown < MOST_CALLERS; call = call->outer) {
    if (!call->at.line || (call->at.source == last.source && call->at.line == last.line)) continue;
    if (!shown++) append_line(&text, last, home);
    text_append(&text, " from ");
    append_line(&text, last = call->at, home);
  }
  if (shown) return text_string(&text);
  Step alone = *step;
  alone.members.items = &lead;
  alone.members.count = 1;
  return step_lines(cx, step->call ? &alone : step, home);
}

static const char *result_text(Context *cx, const Plan *plan, const Step *step) {
  const Node *largest = NULL;
  FOR_EACH (id, &step->writes) {
    const Node *node = plan->buffers.items[*id].node;
    if (node && !node->result_count && (!largest || node_bytes(node) > node_bytes(largest))) largest = node;
  }
  return largest ? type_text(cx, largest->dtype, largest->shape) : "";
}

static int64_t largest_read(const Plan *plan, const Step *step) {
  int64_t bytes = 0;
  FOR_EACH (id, &step->reads) bytes = max64(bytes, plan->buffers.items[*id].bytes);
  return bytes;
}

static KernelGroup described(Context *cx, const Plan *plan, const Step *step, const Origins *origins) {
  KernelGroup group = {
      .ops = "copy", .result = result_text(cx, plan, step), .place = "", .kind = WORK_MOVEMENT};
  group.work = group.result;
  Nodes nodes = nodes_of(cx, step, origins);
  const Node *lead = NULL;
  FOR_EACH (node, &nodes) {
    // Of a norm and a product in one kernel, the product is the work.
    int gain = lead ? weight_of(*node) - weight_of(lead) : 1;
    if (gain > 0 || (!gain && kind_of(*node) <= kind_of(lead))) lead = *node;
  }
  if (!lead) return group;
  group.ops = ops_text(cx, nodes, lead);
  group.place = place_text(cx, step, lead, origins->home);
  if (!*group.result && !lead->result_count)
    group.result = format_string(cx, "parts of %s", type_text(cx, lead->dtype, lead->shape));
  group.kind = kind_of(lead);
  group.is_in_model = source_node(lead->at);
  group.work = format_string(cx, "%d %s %s %lld", is_in_gradient(lead), op_of(lead), group.result,
                             (long long)largest_read(plan, step));
  if (group.kind == WORK_MOVEMENT && !step->call && step->operations * 8 > (double)step->bytes)
    group.kind = WORK_ELEMENTWISE;
  return group;
}

static Origins origins_of(Context *cx, const Plan *plan) {
  const Graph *graph = plan->graph;
  Origins o = {.home = graph_source(graph), .origins = NEW_ARRAY(cx, const Node *, graph->nodes.count)};
  bool *is_stored = NEW_ARRAY(cx, bool, graph->nodes.count);
  FOR_EACH (buffer, &plan->buffers)
    if (buffer->node) is_stored[buffer->node->id] = true;
  FOR_EACH (at, &graph->nodes) {
    const Node *node = *at, *base = node->prim == PRIM_RESHAPE ? node->operands[0] : node;
    if (!node->origin) continue;
    if (!o.origins[base->id]) o.origins[base->id] = node->origin;
    if (is_stored[base->id] || is_stored[node->id])
      *map_slot(cx, &o.stored, &node->origin, sizeof(Node *)) = cx;
  }
  return o;
}

KernelGroups group_kernels(Context *cx, const Plan *plan) {
  KernelGroups all = {.of_step = NEW_ARRAY(cx, KernelGroup *, plan->steps.count)};
  Origins origins = origins_of(cx, plan);
  Map by_key = {0};
  for (StepId id = 0; id < (StepId)plan->steps.count; id++) {
    const Step *step = &plan->steps.items[id];
    KernelGroup own = described(cx, plan, step, &origins);
    // A model's layers have no lines in common, but their nodes' names differ only in numbers.
    const char *place = own.is_in_model ? name_family(cx, own.place) : own.place;
    const char *key = format_string(cx, "%s|%s|%lld|%.2g|%d", own.work, place, (long long)step->bytes,
                                    step->operations, id < plan->hoisted_count);
    KernelGroup *group = map_get_name(&by_key, key);
    if (group && group->is_in_model && own.is_in_model)
      group->place = name_covering(cx, group->place, own.place);
    if (!group) {
      map_put_name(cx, &by_key, key, group = COPY_ARRAY(cx, &own, 1));
      PUSH(cx, &all.groups, group);
    }
    PUSH(cx, &group->steps, id);
    all.of_step[id] = group;
  }
  return all;
}
