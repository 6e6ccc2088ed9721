// A journal as a JSON graph: an op for each op, and an expr for methods, subscripts and constants.
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/quote.h"
#include "io/number_text.h"
#include "ops/literal.h"
#include "read/journal.h"
#include "read/text/lexer.h"

#define MAX_INLINE_ELEMENTS 64 // of a constant

typedef struct {
  const char *name;
  const char *identifier; // a name that an expr can use
  const Note *maker;      // NULL for an input or a constant
  bool is_needed, is_written;
} Array;

typedef struct {
  Context *cx;
  const Graph *g;
  Array *arrays; // by node
  Map taken;
  size_t numbered;
  Text nodes;
  const char *constants_name, *constants_node;
  TensorList *constants;
} Exporter;

typedef enum { AS_JSON, AS_PYTHON } Syntax;

// A value of this name would hide what an expr or a string argument means by it.
static bool is_reserved(const char *name) {
  DType dtype;
  return !strcmp(name, "mx") || !strcmp(name, "complex") || !strcmp(name, "causal") ||
         !strcmp(name, "state") || dtype_parse(name, &dtype);
}

static bool is_taken(const Exporter *e, const char *name) {
  return map_get_name(&e->taken, name) || is_reserved(name);
}

static const char *take(Exporter *e, const char *name) {
  map_put_name(e->cx, &e->taken, name, e);
  return name;
}

// `wish`, which may be NULL, if it is a free identifier; otherwise with a number.
static const char *new_name(Exporter *e, const char *wish) {
  if (!wish || !is_identifier(wish)) wish = "t";
  const char *name = wish;
  while (is_taken(e, name)) name = format_string(e->cx, "%s_%zu", wish, ++e->numbered);
  return take(e, name);
}

// `body` is the members after the name.
static void add_node(Exporter *e, const char *names, const char *body) {
  text_printf(&e->nodes, "%s\n    {\"name\": %s, %s}", e->nodes.length ? "," : "", names, body);
}

static const char *quoted(const Exporter *e, const char *string) {
  Text text = {.cx = e->cx};
  quote_json(&text, string);
  return text_string(&text);
}

static const char *expr_body(const Exporter *e, const char *expr) {
  return format_string(e->cx, "\"expr\": %s", quoted(e, expr));
}

static void add_alias(Exporter *e, const char *alias, const char *name) {
  add_node(e, quoted(e, alias), format_string(e->cx, "\"op\": \"array\", \"args\": [%s]", quoted(e, name)));
}

static void append_real(Text *text, double real, Syntax syntax) {
  if (isfinite(real))
    text_append(text, float_digits(DT_FLOAT64, real).text);
  else if (isnan(real))
    text_append(text, syntax == AS_JSON ? "NaN" : "mx.nan");
  else
    text_printf(text, "%s%s", real < 0 ? "-" : "", syntax == AS_JSON ? "Infinity" : "mx.inf");
}

static void append_number(Text *text, Value number, Syntax syntax) {
  if (number.kind == VALUE_BOOL) {
    text_append(text, syntax == AS_JSON ? (number.integer ? "true" : "false")
                      : number.integer  ? "True"
                                        : "False");
  } else if (number.kind == VALUE_INT) {
    text_append(text, number_text(text->cx, number));
  } else if (number.kind == VALUE_FLOAT) {
    append_real(text, number.real, syntax);
  } else {
    text_append(text, syntax == AS_JSON ? "{\"re\": " : "complex(");
    append_real(text, number.pair.re, syntax);
    text_append(text, syntax == AS_JSON ? ", \"im\": " : ", ");
    append_real(text, number.pair.im, syntax);
    text_append(text, syntax == AS_JSON ? "}" : ")");
  }
}

static Value element_value(Tensor tensor, int64_t index) {
  DType dtype = tensor.dtype;
  Scalar x = scalar_load(dtype, (const char *)tensor.data + index * dtype_size(dtype));
  if (dtype == DT_BOOL) return bool_value(x.b8);
  if (dtype == DT_COMPLEX64) return complex_value(x.c64.re, x.c64.im);
  if (dtype_is_float(dtype)) return float_value(scalar_to_double(dtype, x));
  return int_value(dtype == DT_UINT64 ? (__int128)x.u64 : scalar_convert(dtype, DT_INT64, x).i64);
}

// One element alone, or a flat list.
static void append_elements(Text *text, Tensor tensor, Syntax syntax) {
  int64_t count = shape_size(tensor.shape);
  if (count != 1) text_append(text, "[");
  for (int64_t i = 0; i < count; i++) {
    if (i) text_append(text, ", ");
    append_number(text, element_value(tensor, i), syntax);
  }
  if (count != 1) text_append(text, "]");
}

static const char *stored_expr(Exporter *e, const char *name, Tensor tensor) {
  if (!e->constants_node) {
    e->constants_node = new_name(e, "constants");
    add_node(e, quoted(e, e->constants_node),
             expr_body(e, format_string(e->cx, "mx.load(%s)", quoted(e, e->constants_name))));
  }
  PUSH(e->cx, e->constants, (NamedTensor){.name = name, .tensor = tensor});
  return format_string(e->cx, "%s[%s]", e->constants_node, quoted(e, name));
}

static const char *constant_expr(Exporter *e, const Node *node, const char *name) {
  Tensor tensor = {node->dtype, node->shape, constant_data(node)};
  if (node_size(node) > MAX_INLINE_ELEMENTS) return stored_expr(e, name, tensor);
  Text expr = {.cx = e->cx};
  text_append(&expr, "mx.array(");
  append_elements(&expr, tensor, AS_PYTHON);
  text_printf(&expr, ", mx.%s)", node->dtype == DT_BOOL ? "bool_" : dtype_name(node->dtype));
  if (node->shape.rank) text_printf(&expr, ".reshape(%s)", shape_text(e->cx, node->shape));
  return text_string(&expr);
}

// Constants and loaded tensors get their node when first used.
static const char *name_of(Exporter *e, const Node *node, Syntax syntax) {
  Array *array = &e->arrays[node->id];
  if (!array->name) {
    if (node->prim != PRIM_INPUT && node->prim != PRIM_CONSTANT)
      fail(e->cx, node->at, "this %s has no form in a JSON graph", node_label(node));
    array->name = array->identifier = new_name(e, node->prim == PRIM_INPUT ? "loaded" : "constant");
    const GraphInput *input =
        node->prim == PRIM_INPUT ? &e->g->inputs.items[ATTRS(InputAttrs, node)->index] : NULL;
    const char *expr =
        input ? stored_expr(e, input->name, input->source.tensor) : constant_expr(e, node, array->name);
    add_node(e, quoted(e, array->name), expr_body(e, expr));
  }
  if (syntax == AS_JSON) return quoted(e, array->name);
  if (!array->identifier) add_alias(e, array->identifier = new_name(e, NULL), array->name);
  return array->identifier;
}

static void append_value(Exporter *e, Text *text, Value v, Syntax syntax);

static void append_values(Exporter *e, Text *text, const Value *values, size_t count, Syntax syntax) {
  for (size_t i = 0; i < count; i++) {
    if (i) text_append(text, ", ");
    append_value(e, text, values[i], syntax);
  }
}

static void append_value(Exporter *e, Text *text, Value v, Syntax syntax) {
  if (value_is_number(v)) {
    append_number(text, v, syntax);
  } else if (v.kind == VALUE_ARRAY) {
    text_append(text, name_of(e, v.array->node, syntax));
  } else if (v.kind == VALUE_STRING || v.kind == VALUE_DTYPE) {
    quote_json(text, v.kind == VALUE_STRING ? v.string : dtype_name(v.dtype));
  } else if (value_is_sequence(v)) {
    bool is_list = syntax == AS_JSON || v.kind == VALUE_LIST;
    text_append(text, is_list ? "[" : "(");
    append_values(e, text, v.list->items, v.list->count, syntax);
    text_append(text, is_list ? "]" : v.list->count == 1 ? ",)" : ")");
  } else { // an op ignores any object that it takes
    text_append(text, syntax == AS_JSON ? "null" : v.kind == VALUE_ELLIPSIS ? "..." : "None");
  }
}

static void append_slice(Exporter *e, Text *text, const Value *parts) {
  for (int i = 0; i < 3; i++) {
    if (i == 1 || (i == 2 && parts[i].kind != VALUE_NONE)) text_append(text, ":");
    if (parts[i].kind != VALUE_NONE) append_value(e, text, parts[i], AS_PYTHON);
  }
}

static void append_subscript(Exporter *e, Text *text, Value index) {
  bool is_several = index.kind == VALUE_TUPLE && index.list->count;
  ValueList items = is_several ? *index.list : (ValueList){&index, 1, 1};
  FOR_EACH (item, &items) {
    text_append(text, item == items.items ? "[" : ", ");
    if (item->kind == VALUE_SLICE)
      append_slice(e, text, item->list->items);
    else
      append_value(e, text, *item, AS_PYTHON);
  }
  text_append(text, is_several && items.count == 1 ? ",]" : "]");
}

static void append_keywords(Exporter *e, Text *text, Arguments arguments, Syntax syntax) {
  for (size_t i = 0; i < arguments.keyword_count; i++) {
    text_printf(text, syntax == AS_JSON ? "%s\"%s\": " : "%s%s=", i ? ", " : "", arguments.keywords[i]);
    append_value(e, text, arguments.keyword_values[i], syntax);
  }
}

static const char *op_body(Exporter *e, const char *op, Arguments arguments) {
  Text body = {.cx = e->cx};
  text_printf(&body, "\"op\": \"%s\", \"args\": [", op);
  append_values(e, &body, arguments.positional, arguments.positional_count, AS_JSON);
  text_append(&body, arguments.keyword_count ? "], \"kwargs\": {" : "]");
  append_keywords(e, &body, arguments, AS_JSON);
  if (arguments.keyword_count) text_append(&body, "}");
  return text_string(&body);
}

static const char *note_body(Exporter *e, const Note *note) {
  Arguments arguments = note->arguments;
  if (note->kind == NOTE_OP) return op_body(e, note->name, arguments);
  if (note->kind == NOTE_GRADIENT || note->kind == NOTE_BATCH)
    return op_body(e, note->kind == NOTE_BATCH ? "vmap" : "grad", arguments);
  if (note->kind == NOTE_STATE)
    return expr_body(e, format_string(e->cx, "state(%s, %s)", quoted(e, note->name),
                                      name_of(e, arguments.positional->array->node, AS_PYTHON)));
  Text expr = {.cx = e->cx};
  size_t used = 1;
  append_value(e, &expr, arguments.positional[0], AS_PYTHON);
  if (note->kind == NOTE_SUBSCRIPT) {
    if (note->name) text_append(&expr, ".at");
    append_subscript(e, &expr, arguments.positional[used++]);
  }
  if (note->name) {
    text_printf(&expr, ".%s(", note->name);
    append_values(e, &expr, arguments.positional + used, arguments.positional_count - used, AS_PYTHON);
    if (arguments.positional_count > used && arguments.keyword_count) text_append(&expr, ", ");
    append_keywords(e, &expr, arguments, AS_PYTHON);
    text_append(&expr, ")");
  }
  return expr_body(e, text_string(&expr));
}

static ValueList results_of(Note *note) {
  return value_is_sequence(note->result) ? *note->result.list : (ValueList){&note->result, 1, 1};
}

static Array *array_of(const Exporter *e, Value v) {
  return v.kind == VALUE_ARRAY ? &e->arrays[v.array->node->id] : NULL;
}

static void add_note(Exporter *e, Note *note) {
  const char *body = note_body(e, note);
  ValueList results = results_of(note);
  Text names = {.cx = e->cx};
  FOR_EACH (result, &results) {
    Array *array = array_of(e, *result);
    bool is_own = array && array->maker == note && !array->is_written;
    const char *name =
        is_own && array->name ? array->name : new_name(e, is_own ? result->array->node->name : NULL);
    if (is_own) *array = (Array){name, is_identifier(name) ? name : NULL, note, true, true};
    text_printf(&names, "%s%s", names.length ? ", " : "", quoted(e, name));
  }
  add_node(e,
           value_is_sequence(note->result) ? format_string(e->cx, "[%s]", text_string(&names))
                                           : text_string(&names),
           body);
}

static void need_values(Exporter *e, const Value *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (values[i].kind == VALUE_ARRAY)
      array_of(e, values[i])->is_needed = true;
    else if (value_is_sequence(values[i]))
      need_values(e, values[i].list->items, values[i].list->count);
  }
}

static bool is_needed(const Exporter *e, Note *note) {
  ValueList results = results_of(note);
  FOR_EACH (result, &results)
    if (array_of(e, *result) && array_of(e, *result)->maker == note && array_of(e, *result)->is_needed)
      return true;
  return note->has_effect;
}

// An op may give back an input or a constant that it was given; a constant that it made can stand alone too.
static bool is_source(const Node *node) { return node->prim == PRIM_INPUT || node->prim == PRIM_CONSTANT; }

static void find_needed_notes(Exporter *e, Journal *journal) {
  FOR_EACH (note, &journal->notes) {
    ValueList results = results_of(note);
    FOR_EACH (result, &results) {
      if (result->kind != VALUE_ARRAY || (is_source(result->array->node) && note->kind != NOTE_STATE))
        continue;
      Array *array = &e->arrays[result->array->node->id];
      if (!array->maker) array->maker = note;
    }
  }
  for (size_t i = 0; i < e->g->outputs.count; i++)
    e->arrays[e->g->outputs.items[i].node->id].is_needed = true;
  for (size_t i = journal->notes.count; i--;) {
    Note *note = &journal->notes.items[i];
    if (!is_needed(e, note)) continue;
    need_values(e, note->arguments.positional, note->arguments.positional_count);
    need_values(e, note->arguments.keyword_values, note->arguments.keyword_count);
  }
}

static void append_source(Exporter *e, Text *text, const GraphInput *input) {
  const InputSource *source = &input->source;
  if (source->kind == FROM_TENSOR) {
    text_append(text, ", \"data\": ");
    append_elements(text, source->tensor, AS_JSON);
  } else if (source->kind == FROM_FILE) { // the export may lie in another folder
    char absolute[PATH_MAX];
    text_printf(text, ", \"file\": %s",
                quoted(e, realpath(source->path, absolute) ? absolute : source->path));
  } else if (source->kind == FROM_NORMAL) {
    text_append(text, ", \"normal\": ");
    append_real(text, source->deviation, AS_JSON);
  } else if (source->kind == FROM_UNIFORM) {
    bool is_real = dtype_is_inexact(input->node->dtype);
    Value bounds[] = {is_real ? float_value(source->low) : int_value(source->first),
                      is_real ? float_value(source->high) : int_value(source->last + 1)};
    text_append(text, ", \"uniform\": ");
    append_value(e, text, sequence_value(e->cx, VALUE_LIST, bounds, 2), AS_JSON);
  }
}

static const char *inputs_text(Exporter *e) {
  Text text = {.cx = e->cx};
  FOR_EACH (input, &e->g->inputs) take(e, input->name);
  FOR_EACH (input, &e->g->inputs) {
    if (input->source.kind == FROM_SEED || input->source.kind == FROM_NODE || input->source.only_if_used)
      continue;
    const char *name = is_reserved(input->name) ? new_name(e, input->name) : input->name;
    e->arrays[input->node->id] = (Array){.name = name, .identifier = is_identifier(name) ? name : NULL};
    text_printf(&text, "%s\n    {\"name\": %s", text.length ? "," : "", quoted(e, input->name));
    if (name != input->name) text_printf(&text, ", \"as\": %s", quoted(e, name));
    text_printf(&text, ", \"dtype\": \"%s\", \"shape\": %s", dtype_name(input->node->dtype),
                shape_text(e->cx, input->node->shape));
    append_source(e, &text, input);
    text_append(&text, "}");
  }
  return text_string(&text);
}

// An output's node takes its name where it can.
static void name_outputs(Exporter *e) {
  for (size_t i = 0; i < e->g->outputs.count; i++) {
    NamedNode output = e->g->outputs.items[i];
    Array *array = &e->arrays[output.node->id];
    if (array->maker && !array->name && !is_taken(e, output.name)) array->name = take(e, output.name);
  }
}

static const char *outputs_text(Exporter *e) {
  Text text = {.cx = e->cx};
  for (size_t i = 0; i < e->g->outputs.count; i++) {
    const char *name = quoted(e, e->g->outputs.items[i].name),
               *value = name_of(e, e->g->outputs.items[i].node, AS_JSON);
    text_append(&text, i ? ", " : "");
    if (!strcmp(name, value))
      text_append(&text, name);
    else
      text_printf(&text, "{\"name\": %s, \"value\": %s}", name, value);
  }
  return text_string(&text);
}

const char *export_json_graph(Context *cx, const GraphFile *file, const char *constants_name,
                              TensorList *constants) {
  const Graph *g = file->graph;
  Exporter e = {cx,
                g,
                NEW_ARRAY(cx, Array, g->nodes.count),
                .nodes = {.cx = cx},
                .constants_name = constants_name,
                .constants = constants};
  take(&e, "t"); // so that every unnamed value has a number
  const char *inputs = inputs_text(&e);
  find_needed_notes(&e, file->journal);
  name_outputs(&e);
  FOR_EACH (note, &file->journal->notes)
    if (is_needed(&e, note)) add_note(&e, note);
  const char *outputs = outputs_text(&e);
  return format_string(
      cx, "{\n  \"version\": 1,\n  \"inputs\": [%s\n  ],\n  \"nodes\": [%s\n  ],\n  \"outputs\": [%s]\n}\n",
      inputs, text_string(&e.nodes), outputs);
}
