#include "read/json_graph.h"

#include <string.h>

#include "read/inputs.h"
#include "read/text/objects.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
  const Json *items;
  size_t count;
} JsonList;

// An input or a node.
typedef struct Entry {
  const Json *json;
  JsonList names;
  bool has_name_list;
  const Op *op; // NULL for an input, an expr, grad and vmap
  Expr *expr;
  bool is_vmap;
  VEC(struct Name *) needs;
  size_t needs_met;
  enum { WAITING, OPEN, BUILT } state;
} Entry;

typedef struct Name {
  const Json *json;
  Entry *entry;
  Variable *variable;
  bool is_primal; // a gradient is taken by it, or it is the example of a batch
} Name;

typedef struct {
  Interpreter *in;
  Context *cx;
  Map names;
  VEC(Entry *) open; // each needs the next
} Reader;

bool is_json_graph(const Source *source) {
  const char *at = source->text + strspn(source->text, " \t\n");
  // After Python's comments too, which the JSON reader then points at.
  while (*at == '#') {
    at += strcspn(at, "\n");
    at += strspn(at, " \t\n");
  }
  return *at == '{' || *at == '/';
}

static const Json *expect_kind(Context *cx, const Json *json, JsonKind kind, const char *what) {
  if (json->kind != kind)
    fail(cx, json->at, "%s must be %s, not %s", what, json_kind_name(kind), json_kind_name(json->kind));
  return json;
}

static const Json *required(Context *cx, const Json *object, const char *key, const char *owner) {
  const Json *member = json_member(object, key);
  if (!member) fail(cx, object->at, "%s needs \"%s\"", owner, key);
  return member;
}

// The items of a list or an object; none if the key is absent.
static JsonList items_of(Context *cx, const Json *object, const char *key, JsonKind kind) {
  const Json *member = json_member(object, key);
  if (!member) return (JsonList){0};
  if (member->kind != kind) expect_kind(cx, member, kind, format_string(cx, "\"%s\"", key));
  return (JsonList){member->items, member->count};
}

static JsonList one_or_many(const Json *json) {
  return json->kind == JSON_LIST ? (JsonList){json->items, json->count} : (JsonList){json, 1};
}

static void declare_names(Reader *r, Entry *entry, const Json *names) {
  entry->names = one_or_many(names);
  entry->has_name_list = names->kind == JSON_LIST;
  for (size_t i = 0; i < entry->names.count; i++) {
    const Json *json = expect_kind(r->cx, &entry->names.items[i], JSON_STRING, "a name");
    if (!*json->string) fail(r->cx, json->at, "a name cannot be empty");
    Name **slot = (Name **)map_slot(r->cx, &r->names, json->string, strlen(json->string));
    if (*slot)
      fail(r->cx, json->at, "the name '%s' is repeated; it is also on line %u", json->string,
           (*slot)->json->at.line);
    *slot = NEW(r->cx, Name);
    **slot = (Name){.json = json, .entry = entry, .variable = global_variable(r->in, json->string)};
  }
}

static Name *find_name(Reader *r, const Json *json) {
  Name *name = map_get_name(&r->names, expect_kind(r->cx, json, JSON_STRING, "a name")->string);
  if (name) return name;
  Suggestion nearest = {.wrong = json->string};
  FOR_EACH (global, &r->in->globals.order)
    if (map_get_name(&r->names, (*global)->name)) suggestion_offer(&nearest, (*global)->name);
  fail(r->cx, json->at, "unknown name '%s'%s", json->string, suggestion_text(r->cx, &nearest));
}

// A parameter that takes an array may take a word or a type as well, as attention's mask does.
static Name *name_in_argument(Reader *r, const Json *string) {
  Name *name = map_get_name(&r->names, string->string);
  DType dtype;
  if (name || !strcmp(string->string, "causal") || dtype_parse(string->string, &dtype)) return name;
  return find_name(r, string);
}

static void need_names_in(Reader *r, Entry *entry, const Json *argument) {
  Name *name = argument->kind == JSON_STRING ? name_in_argument(r, argument) : NULL;
  if (name) PUSH(r->cx, &entry->needs, name);
  for (size_t i = 0; argument->kind == JSON_LIST && i < argument->count; i++)
    need_names_in(r, entry, &argument->items[i]);
}

static const char *without_mx(const char *name) { return strncmp(name, "mx.", 3) ? name : name + 3; }

static const Op *find_op(Reader *r, const Json *json) {
  const Op *op = op_find(without_mx(json->string));
  if (op) return op;
  Suggestion nearest = {.wrong = without_mx(json->string)};
  suggestion_offer(&nearest, "grad");
  for (size_t i = 0; (op = op_at(i)); i++) {
    suggestion_offer(&nearest, op_name(op));
    const char *dot = strrchr(op_name(op), '.');
    if (dot && !strcmp(dot + 1, nearest.wrong)) nearest = (Suggestion){nearest.wrong, op_name(op), 0};
  }
  fail(r->cx, json->at, "unknown op '%s'%s", json->string, suggestion_text(r->cx, &nearest));
}

static void plan_op(Reader *r, Entry *entry, const Json *op) {
  entry->op = find_op(r, op);
  JsonList args = items_of(r->cx, entry->json, "args", JSON_LIST),
           kwargs = items_of(r->cx, entry->json, "kwargs", JSON_OBJECT);
  for (size_t i = 0; i < args.count; i++)
    if (op_takes_array(entry->op, i, NULL)) need_names_in(r, entry, &args.items[i]);
  for (size_t i = 0; i < kwargs.count; i++)
    if (op_takes_array(entry->op, 0, kwargs.items[i].key)) need_names_in(r, entry, &kwargs.items[i]);
}

// [scalar, [values]], or [[results], [values], [cotangents]]; for vmap, [[results], [examples], [batches]].
static void plan_transform(Reader *r, Entry *entry, bool is_vmap) {
  entry->is_vmap = is_vmap;
  check_json_keys(r->cx, entry->json, KEYS("name", "op", "args"));
  JsonList args = items_of(r->cx, entry->json, "args", JSON_LIST);
  if (is_vmap && args.count != 3)
    fail(r->cx, entry->json->at, "the \"args\" of vmap are [[results], [examples], [batches]]");
  if (args.count != 2 && args.count != 3)
    fail(r->cx, entry->json->at, "the \"args\" of grad are [scalar, [values]]");
  for (size_t i = 0; i < args.count; i++) {
    JsonList names = one_or_many(&args.items[i]);
    for (size_t j = 0; j < names.count; j++) {
      Name *name = find_name(r, &names.items[j]);
      name->is_primal |= i == 1;
      PUSH(r->cx, &entry->needs, name);
    }
  }
}

static void plan_expr(Reader *r, Entry *entry, const Json *text) {
  if (json_member(entry->json, "args") || json_member(entry->json, "kwargs"))
    fail(r->cx, entry->json->at, "\"args\" and \"kwargs\" go with \"op\", not with \"expr\"");
  Loc start = {text->at.source, text->at.line, text->at.column + 1};
  Expression expression = parse_embedded_expression(r->cx, text->string, text->spelling, start);
  entry->expr = expression.root;
  FOR_EACH (use, &expression.free_names) {
    Name *name = map_get_name(&r->names, (*use)->name);
    // In {"name": "abs", "expr": "abs(x)"} the builtin is meant.
    if (name && (name->entry != entry || !find_predefined(r->in, (*use)->name)))
      PUSH(r->cx, &entry->needs, name);
  }
}

static void plan_node(Reader *r, Entry *entry) {
  const Json *op = json_member(entry->json, "op"), *expr = json_member(entry->json, "expr");
  if (!op == !expr) fail(r->cx, entry->json->at, "a node needs either \"op\" or \"expr\"");
  if (expr)
    plan_expr(r, entry, expect_kind(r->cx, expr, JSON_STRING, "\"expr\""));
  else if (!strcmp(without_mx(expect_kind(r->cx, op, JSON_STRING, "\"op\"")->string), "grad"))
    plan_transform(r, entry, false);
  else if (!strcmp(without_mx(op->string), "vmap"))
    plan_transform(r, entry, true);
  else
    plan_op(r, entry, op);
}

static Value read_plain(void *reader, const Json *json) {
  return json->kind == JSON_STRING ? string_value(json->string)
                                   : complex_from_json(((Reader *)reader)->cx, json);
}

static Value read_named(void *reader, const Json *json) {
  const Name *name = json->kind == JSON_STRING ? name_in_argument(reader, json) : NULL;
  return name ? name->variable->value : read_plain(reader, json);
}

static Value build_op(Reader *r, const Entry *entry) {
  JsonList args = items_of(r->cx, entry->json, "args", JSON_LIST),
           kwargs = items_of(r->cx, entry->json, "kwargs", JSON_OBJECT);
  Value *values = NEW_ARRAY(r->cx, Value, args.count + kwargs.count);
  const char **keywords = NEW_ARRAY(r->cx, const char *, kwargs.count);
  size_t count = 0;
  for (size_t i = 0; i < args.count + kwargs.count; i++) {
    const Json *json = i < args.count ? &args.items[i] : &kwargs.items[i - args.count];
    if (json->key && !strcmp(json->key, "comment")) continue;
    if (json->key) keywords[count - args.count] = json->key;
    values[count++] =
        value_from_json(r->cx, json, op_takes_array(entry->op, i, json->key) ? read_named : read_plain, r);
  }
  return call_op(r->in, entry->op,
                 (Arguments){values, args.count, keywords, values + args.count, count - args.count});
}

static Value named_list(Reader *r, const Json *json) {
  Value values = value_from_json(r->cx, json, read_named, r);
  return json->kind == JSON_LIST ? values : sequence_value(r->cx, VALUE_LIST, &values, 1);
}

static Value build_transform(Reader *r, const Entry *entry) {
  JsonList args = one_or_many(json_member(entry->json, "args"));
  Value primals = named_list(r, &args.items[1]);
  Value gradients =
      args.count == 2 ? array_gradients(r->in, value_from_json(r->cx, &args.items[0], read_named, r), primals)
                      : (entry->is_vmap ? array_batched : array_vjp)(r->in, named_list(r, &args.items[0]),
                                                                     primals, named_list(r, &args.items[2]));
  return gradients.list->count == 1 ? gradients.list->items[0] : gradients;
}

static void bind_results(Reader *r, const Entry *entry, Value result) {
  Graph *g = r->in->g;
  bool is_several =
      value_is_sequence(result) &&
      (entry->has_name_list || (result.list->count && result.list->items[0].kind == VALUE_ARRAY));
  size_t count = is_several ? result.list->count : 1;
  if (count != entry->names.count)
    fail(r->cx, json_member(entry->json, "name")->at, "this node has %zu result%s, but %zu name%s", count,
         count == 1 ? "" : "s", entry->names.count, entry->names.count == 1 ? "" : "s");
  for (size_t i = 0; i < count; i++) {
    const Name *name = find_name(r, &entry->names.items[i]);
    Value value = is_several ? result.list->items[i] : result;
    // An op may give back its operand, whose other uses are not uses of this name.
    if (name->is_primal && value.kind == VALUE_ARRAY) value = array_alias(r->in, value);
    variable_set(name->variable, name->json->string, value);
    if (value.kind == VALUE_ARRAY)
      PUSH(r->cx, &g->variables, (NamedNode){name->json->string, value.array->node});
  }
}

static Given given_member(Reader *r, const Json *object, const char *key) {
  const Json *json = json_member(object, key);
  if (!json) return (Given){none_value(), object->at};
  return (Given){!strcmp(key, "data") ? data_from_json(r->cx, json)
                                      : value_from_json(r->cx, json, read_plain, r),
                 json->at};
}

static void build_input(Reader *r, Entry *entry) {
  const Json *json = entry->json;
  required(r->cx, json, "dtype", "an input");
  required(r->cx, json, "shape", "an input");
  InputDeclaration input = {given_member(r, json, "name"),   given_member(r, json, "dtype"),
                            given_member(r, json, "shape"),  given_member(r, json, "data"),
                            given_member(r, json, "file"),   given_member(r, json, "normal"),
                            given_member(r, json, "uniform")};
  r->in->g->here = json->at;
  bind_results(r, entry, array_value(r->cx, declare_input(r->in, &input)));
  claim_name(r->in, &r->in->input_names, "input", input.name.value.string);
  entry->state = BUILT;
}

static void build_node(Reader *r, Entry *entry) {
  r->in->g->here = json_member(entry->json, entry->expr ? "expr" : "op")->at;
  bind_results(r, entry,
               entry->expr ? evaluate_expr(r->in, NULL, entry->expr)
               : entry->op ? build_op(r, entry)
                           : build_transform(r, entry));
  entry->state = BUILT;
}

static _Noreturn void fail_cycle(Reader *r, const Name *repeated) {
  Text cycle = {.cx = r->cx};
  size_t first = r->open.count - 1;
  while (r->open.items[first] != repeated->entry) first--;
  text_append(&cycle, repeated->json->string);
  for (size_t i = first; i < r->open.count; i++) {
    const Entry *entry = r->open.items[i];
    text_printf(&cycle, " -> %s", entry->needs.items[entry->needs_met - 1]->json->string);
  }
  fail(r->cx, repeated->json->at, "the nodes form a cycle: %s", text_string(&cycle));
}

static void open_entry(Reader *r, Entry *entry) {
  if (entry->state != WAITING) return;
  entry->state = OPEN;
  PUSH(r->cx, &r->open, entry);
}

// Depth first, with a stack of its own: a chain may be as long as the graph.
static void build_with_needs(Reader *r, Entry *wanted) {
  for (open_entry(r, wanted); r->open.count;) {
    Entry *entry = r->open.items[r->open.count - 1];
    if (entry->needs_met == entry->needs.count) {
      build_node(r, entry);
      r->open.count--;
      continue;
    }
    const Name *need = entry->needs.items[entry->needs_met++];
    if (need->entry->state == OPEN) fail_cycle(r, need);
    open_entry(r, need->entry);
  }
}

static Entry *declare_entries(Reader *r, JsonList list, const char *what, const char *const *keys) {
  Entry *entries = NEW_ARRAY(r->cx, Entry, list.count);
  for (size_t i = 0; i < list.count; i++) {
    entries[i].json = expect_kind(r->cx, &list.items[i], JSON_OBJECT, what);
    check_json_keys(r->cx, entries[i].json, keys);
    const Json *name = required(r->cx, entries[i].json, "name", what),
               *alias = json_member(entries[i].json, "as");
    declare_names(r, &entries[i], alias ? expect_kind(r->cx, alias, JSON_STRING, "\"as\"") : name);
  }
  return entries;
}

// A name, or {"name": ..., "value": ...} to give it another.
static void read_output(Reader *r, const Json *json) {
  const Json *name = json, *value = json;
  if (json->kind == JSON_OBJECT) {
    check_json_keys(r->cx, json, KEYS("name", "value"));
    name = expect_kind(r->cx, required(r->cx, json, "name", "an output"), JSON_STRING, "a name");
    value = required(r->cx, json, "value", "an output");
  }
  r->in->g->here = json->at;
  const Variable *variable = find_name(r, value)->variable;
  declare_output(r->in, name->string, variable->value);
}

static void check_root(Context *cx, const Json *root) {
  check_json_keys(cx, expect_kind(cx, root, JSON_OBJECT, "a graph"),
                  KEYS("version", "inputs", "nodes", "outputs"));
  const Json *version = json_member(root, "version");
  if (version && !(version->kind == JSON_INT && version->integer == 1) &&
      !(version->kind == JSON_FLOAT && version->real == 1))
    fail(cx, version->at, "\"version\" must be the number 1");
  required(cx, root, "outputs", "a graph");
}

void read_json_graph(Interpreter *in, const Source *source) {
  Context *cx = in->cx;
  Reader r = {.in = in, .cx = cx};
  const Json *root = json_parse(cx, source);
  check_root(cx, root);
  JsonList inputs = items_of(cx, root, "inputs", JSON_LIST), nodes = items_of(cx, root, "nodes", JSON_LIST);
  JsonList outputs = items_of(cx, root, "outputs", JSON_LIST);
  Entry *input_entries = declare_entries(
      &r, inputs, "an input", KEYS("name", "as", "dtype", "shape", "data", "file", "normal", "uniform"));
  Entry *node_entries = declare_entries(&r, nodes, "a node", KEYS("name", "op", "args", "kwargs", "expr"));
  for (size_t i = 0; i < nodes.count; i++) plan_node(&r, &node_entries[i]);
  for (size_t i = 0; i < inputs.count; i++) build_input(&r, &input_entries[i]);
  limit_build_memory(in);
  for (size_t i = 0; i < nodes.count; i++) build_with_needs(&r, &node_entries[i]);
  for (size_t i = 0; i < outputs.count; i++) read_output(&r, &outputs.items[i]);
}
