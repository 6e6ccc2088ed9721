// Finding operators, and telling all at once which of a model's are lacking.
#include <string.h>

#include "base/text.h"
#include "read/onnx/operator.h"

#define FAMILY(name) extern const OperatorFamily onnx_##name;
#include "read/onnx/families.def"

static const OperatorFamily *const families[] = {
#define FAMILY(name) &onnx_##name,
#include "read/onnx/families.def"
};

const OperatorRule *operator_find(const char *key) {
  for (size_t i = 0; i < COUNT_OF(families); i++)
    for (const OperatorRule *row = families[i]->rows; row < families[i]->rows + families[i]->count; row++)
      if (*row->key == *key && !strcmp(row->key, key)) return row;
  return NULL;
}

typedef struct {
  const char *what, *first_node;
  size_t count;
} Gap;

typedef struct {
  Context *cx;
  const OnnxModel *model;
  VEC(Gap *) gaps;
  Map by_text, seen_functions;
  VEC(const OnnxFunction *) functions; // still to be checked
  bool is_fatal;
} Survey;

static void add_gap(Survey *s, const OnnxNode *node, const char *what, bool is_fatal) {
  Gap *gap = map_get_name(&s->by_text, what);
  if (!gap) {
    gap = COPY_ARRAY(s->cx, (&(Gap){what, node->name, 0}), 1);
    map_put_name(s->cx, &s->by_text, what, gap);
    PUSH(s->cx, &s->gaps, gap);
  }
  gap->count++;
  s->is_fatal |= is_fatal;
}

static bool lists_word(const char *list, const char *word) {
  for (size_t length; *list; list += length + (list[length] == ' ')) {
    length = strcspn(list, " ");
    if (!strncmp(list, word, length) && !word[length]) return true;
  }
  return false;
}

// These would need shapes that change from run to run.
static bool is_sized_by_data(const char *key) { return lists_word("NonMaxSuppression NonZero Unique", key); }

static void check_node(Survey *s, const OnnxNode *node, int64_t opset) {
  const OnnxFunction *function = map_get_name(&s->model->functions, node->key);
  if (function) {
    if (!map_get_name(&s->seen_functions, node->key)) PUSH(s->cx, &s->functions, function);
    map_put_name(s->cx, &s->seen_functions, node->key, s);
    return;
  }
  const OperatorRule *row = operator_find(node->key);
  if (is_sized_by_data(node->key))
    add_gap(s, node, format_string(s->cx, "%s, whose size only the data decides", node->key), !row);
  else if (!row)
    add_gap(s, node, node->key, true);
  if (!row) return;
  if (!strchr(node->key, '.') && (opset < FIRST_OPSET || opset > LAST_OPSET))
    fail(s->cx, (Loc){.source = s->model->source},
         "the model has opset %" PRId64 ", and mlxrun reads %d to %d; export it again, or use "
         "onnx.version_converter",
         opset, FIRST_OPSET, LAST_OPSET);
  FOR_EACH (attribute, &node->attributes)
    if (*attribute->name != '_' && !lists_word(row->attributes, attribute->name))
      add_gap(s, node, format_string(s->cx, "the attribute '%s' of %s", attribute->name, node->key), true);
}

static void check_graph(Survey *s, const OnnxGraph *graph, int64_t opset) {
  FOR_EACH (node, &graph->nodes) {
    check_node(s, node, opset);
    FOR_EACH (attribute, &node->attributes)
      if (attribute->graph) check_graph(s, attribute->graph, opset);
  }
}

void check_support(Context *cx, const OnnxModel *model) {
  Survey s = {cx, model, .is_fatal = false};
  check_graph(&s, &model->graph, model->opset);
  for (size_t i = 0; i < s.functions.count; i++) {
    const OnnxFunction *function = s.functions.items[i];
    check_graph(&s, &function->body, function->opset ? function->opset : model->opset);
    FOR_EACH (attribute, &function->defaults)
      if (attribute->graph) check_graph(&s, attribute->graph, model->opset);
  }
  if (!s.is_fatal) return;
  Text list = {.cx = cx};
  FOR_EACH (gap, &s.gaps) {
    text_printf(&list, "%s%s (node '%s'", list.length ? "; " : "", (*gap)->what, (*gap)->first_node);
    if ((*gap)->count > 1) text_printf(&list, " and %zu more", (*gap)->count - 1);
    text_append(&list, ")");
  }
  fail(cx, (Loc){.source = model->source}, "mlxrun lacks %s", text_string(&list));
}
