#include "graph/verify/verify.h"
#include "support/test.h"

static const char text[] = "x = input('x', mx.float32, [40, 64], normal=1.0)\n"
                           "w = input('w', mx.float32, [48, 64], normal=1.0)\n"
                           "i = input('i', mx.int32, [3], uniform=[0, 4])\n"
                           "y = mx.exp(x @ w.T)[:, 1:5]\n"
                           "output('y', mx.concatenate([y[i], y]).sum(1) + 1)\n";

static Node *first_of(const Graph *g, Prim prim) {
  FOR_EACH (node, &g->nodes)
    if ((*node)->prim == prim) return *node;
  fail(g->cx, NOWHERE, "the graph has no %s", prim_info[prim].name);
}

static void verify(void *graph) { verify_graph(((Graph *)graph)->cx, graph, "a test"); }

// A node to break, of a graph that passes until then.
static Node *fresh(Context *cx, Graph **g, Prim prim) {
  verify(*g = graph_from_text(cx, "%s", text));
  return first_of(*g, prim);
}

static void assert_caught(Graph *g, const Node *node) {
  assert_fails(g->cx, verify, g, STATUS_MACHINE,
               format_string(g->cx, "after 'a test', %%%u = %s(", node->id, prim_info[node->prim].name));
}

static void swap_operands(Node *node) {
  Node *first = node->operands[0];
  node->operands[0] = node->operands[1];
  node->operands[1] = first;
}

TEST(a_wrong_type_or_shape_is_caught) {
  Graph *g;
  Node *node = fresh(cx, &g, PRIM_EXP);
  node->dtype = DT_FLOAT16;
  assert_caught(g, node);
  node = fresh(cx, &g, PRIM_CONCATENATE);
  node->shape = SHAPE(8, 4);
  assert_caught(g, node);
}

TEST(operands_out_of_order_are_caught) {
  Graph *g;
  static const Prim prims[] = {PRIM_MATMUL, PRIM_GATHER};
  for (size_t i = 0; i < COUNT_OF(prims); i++) {
    Node *node = fresh(cx, &g, prims[i]);
    swap_operands(node);
    assert_caught(g, node);
  }
}

TEST(an_operand_from_later_or_from_another_graph_is_caught) {
  Graph *g, *other;
  Node *node = fresh(cx, &g, PRIM_EXP);
  node->operands[0] = node;
  assert_caught(g, node);
  node->operands[0] = fresh(cx, &other, PRIM_MATMUL);
  assert_caught(g, node);
}

TEST(wrong_attributes_are_caught) {
  Graph *g;
  Node *node = fresh(cx, &g, PRIM_SLICE);
  ((SliceAxis *)node->attrs)[1].start = 45;
  assert_caught(g, node);
  node = fresh(cx, &g, PRIM_TRANSPOSE);
  ((TransposeAttrs *)node->attrs)->order[1] = 1;
  assert_caught(g, node);
  node = fresh(cx, &g, PRIM_REDUCE);
  ((ReduceAttrs *)node->attrs)->axes = axis_bit(0);
  assert_caught(g, node);
}

TEST(a_contraction_that_misreads_its_weights_is_caught) {
  Graph *g = (Graph *)compile(cx, graph_from_text(cx, "%s", text), open_cpu(cx), (CompileOptions){0})->graph;
  Node *node = first_of(g, PRIM_CONTRACTION);
  verify(g);
  ((ContractionAttrs *)node->attrs)->is_transposed ^= 1;
  assert_caught(g, node);
}

static void compile_on_cpu(void *graph) {
  Context *cx = ((Graph *)graph)->cx;
  compile(cx, graph, open_cpu(cx), (CompileOptions){0});
}

TEST(the_compiler_verifies_in_tests) {
  Graph *g;
  swap_operands(fresh(cx, &g, PRIM_MATMUL));
  assert_fails(cx, compile_on_cpu, g, STATUS_MACHINE, "internal error: after 'read'");
}
