// mx.grad, mx.value_and_grad, mx.vjp and mx.jvp: they run the function on copies of its arguments, and
// differentiate by the copies.
#include <string.h>

#include "read/builtins/builtin.h"

// A pass over the arrays of a tree of lists, tuples and dicts.
typedef struct Walk {
  Interpreter *in;
  Value (*visit)(struct Walk *walk, Value leaf);
  bool only_arrays; // any other leaf is an error
  Value leaves;     // a list
  size_t next;
} Walk;

static Value collect_leaf(Walk *walk, Value leaf) {
  PUSH(walk->in->cx, walk->leaves.list, leaf);
  return leaf;
}

static Value collect_alias(Walk *walk, Value leaf) { return collect_leaf(walk, array_alias(walk->in, leaf)); }
static Value renew_cell(Walk *walk, Value leaf) { return array_value(walk->in->cx, leaf.array->node); }
static Value stop_leaf(Walk *walk, Value leaf) {
  return call_op_named(walk->in, "stop_gradient", POSITIONAL(leaf));
}

static Value replace_leaf(Walk *walk, Value leaf) {
  (void)leaf;
  return walk->leaves.list->items[walk->next++];
}

// A tree of the same form with new containers.
static Value map_tree(Walk *walk, Value tree) {
  Interpreter *in = walk->in;
  const Dict *dict = dict_of(tree);
  descend(in);
  if (tree.kind == VALUE_ARRAY) {
    tree = walk->visit(walk, tree);
  } else if (value_is_sequence(tree)) {
    tree = sequence_value(in->cx, tree.kind, tree.list->items, tree.list->count);
    FOR_EACH (item, tree.list) *item = map_tree(walk, *item);
  } else if (value_is_sequence(unwrapped(tree))) {
    tree = instance_new(in, class_of(in, tree), map_tree(walk, unwrapped(tree)));
  } else if (dict) {
    Dict *mapped = dict_new(in);
    size_t position = 0;
    for (const DictEntry *entry; (entry = dict_next(in, dict, &position));)
      dict_put(in, mapped, entry->key, map_tree(walk, entry->value));
    tree = object_value(&mapped->base);
  } else if (walk->only_arrays) {
    fail_here(in, "a gradient is taken over arrays, and lists and dicts of them, not %s",
              value_type_text(in->cx, tree));
  }
  ascend(in);
  return tree;
}

static Value leaves_of(Interpreter *in, Value tree) {
  Walk walk = {in, collect_leaf, true, .leaves = empty_list(in)};
  map_tree(&walk, tree);
  return walk.leaves;
}

typedef struct {
  Value arguments; // to run the function on
  Value form;      // the same in containers and cells of its own, which the function cannot change
  Value leaves;
} Primals;

static Primals copy_primals(Interpreter *in, Value tree) {
  Walk aliases = {in, collect_alias, true, .leaves = empty_list(in)};
  Value form = map_tree(&aliases, tree);
  return (Primals){map_tree(&(Walk){in, .visit = renew_cell}, form), form, aliases.leaves};
}

static Value in_form(Interpreter *in, const Primals *primals, Value gradients) {
  return map_tree(&(Walk){in, replace_leaf, .leaves = gradients}, primals->form);
}

typedef struct {
  Value function;
  ValueList *positions, *names; // the positions ascend
  bool with_value;
} Gradient;

// The places of the chosen arguments, whose arrays are the caller's to change.
static Value **choose_arguments(Interpreter *in, const Gradient *gradient, Arguments arguments) {
  Value **chosen = NEW_ARRAY(in->cx, Value *, gradient->positions->count + gradient->names->count),
        **next = chosen;
  FOR_EACH (position, gradient->positions) {
    if ((size_t)position->integer >= arguments.positional_count)
      fail_here(in, "argnums has %zu, but the function got %zu positional arguments",
                (size_t)position->integer, arguments.positional_count);
    *next++ = (Value *)&arguments.positional[position->integer];
  }
  FOR_EACH (name, gradient->names) {
    size_t i = 0;
    spend(in, arguments.keyword_count);
    while (i < arguments.keyword_count && strcmp(arguments.keywords[i], name->string) != 0) i++;
    if (i == arguments.keyword_count)
      fail_here(in, "argnames has '%s', but the function got no such keyword", name->string);
    *next++ = (Value *)&arguments.keyword_values[i];
  }
  return chosen;
}

// As MLX: one tree for one position, a tuple for several, and with names a pair of that and a dict.
static Value arrange_gradients(Interpreter *in, const Gradient *gradient, const Value *trees) {
  size_t count = gradient->positions->count;
  Value positional = count == 1 ? trees[0]
                     : count    ? sequence_value(in->cx, VALUE_TUPLE, trees, count)
                                : none_value();
  if (!gradient->names->count) return positional;
  Dict *named = dict_new(in);
  FOR_EACH (name, gradient->names) dict_put(in, named, *name, trees[count++]);
  return pair_value(in, positional, object_value(&named->base));
}

static Value call_gradient(Interpreter *in, const Function *function, Arguments arguments) {
  const Gradient *gradient = function->data;
  arguments.positional = COPY_ARRAY(in->cx, arguments.positional, arguments.positional_count);
  arguments.keyword_values = COPY_ARRAY(in->cx, arguments.keyword_values, arguments.keyword_count);
  Value **chosen = choose_arguments(in, gradient, arguments), trees = empty_list(in);
  size_t count = gradient->positions->count + gradient->names->count;
  for (size_t i = 0; i < count; i++) PUSH(in->cx, trees.list, *chosen[i]);
  Primals primals = copy_primals(in, trees);
  for (size_t i = 0; i < count; i++) *chosen[i] = primals.arguments.list->items[i];

  Value result = call_value(in, gradient->function, arguments);
  bool has_extras = gradient->with_value && result.kind == VALUE_TUPLE && result.list->count;
  Value loss = has_extras ? result.list->items[0] : result;
  trees = in_form(in, &primals, array_gradients(in, loss, primals.leaves));
  Value gradients = arrange_gradients(in, gradient, trees.list->items);
  if (!gradient->with_value) return gradients;
  if (has_extras) { // no outer gradient passes through the auxiliary results
    result = map_tree(&(Walk){.in = in, .visit = stop_leaf}, result);
    result.list->items[0] = loss;
  }
  return pair_value(in, result, gradients);
}

// One value or several, sorted and without repeats.
static ValueList *selection(const Call *call, int parameter) {
  Interpreter *in = call->in;
  Value given = call->args[parameter];
  if (given.kind == VALUE_NONE) return empty_list(in).list;
  if (is_integer(given) || given.kind == VALUE_STRING) given = sequence_value(in->cx, VALUE_LIST, &given, 1);
  ValueList *list = list_sorted(in, given, none_value(), none_value()).list;
  for (size_t i = 1; i < list->count; i++)
    if (values_equal(in, list->items[i - 1], list->items[i]))
      fail_here(in, "%s has %s twice", call->builtin->parameters[parameter], value_repr(in, list->items[i]));
  return list;
}

static Value mlx_gradient(Call *call) {
  Interpreter *in = call->in;
  if (!is_callable(in, call->args[0])) fail_type(in, call->args[0], "'fun'", "a function");
  Gradient *gradient = NEW(in->cx, Gradient);
  *gradient = (Gradient){call->args[0], selection(call, 1), selection(call, 2), call->builtin->variant};
  FOR_EACH (position, gradient->positions)
    if (index_from(in, *position, "an item of argnums") < 0) fail_here(in, "argnums cannot be negative");
  FOR_EACH (name, gradient->names) string_from(in, *name, "an item of argnames");
  if (!gradient->positions->count && !gradient->names->count) {
    if (call->args[1].kind != VALUE_NONE) fail_here(in, "argnums and argnames are both empty");
    PUSH(in->cx, gradient->positions, int_value(0));
  }
  return function_value(in, (Function){.name = call->builtin->name, .call = call_gradient, .data = gradient});
}

// The function's results as a list.
static Value run_on(Interpreter *in, Value function, const Primals *primals) {
  const ValueList *arguments = primals->arguments.list;
  Value result = call_value(
      in, function, (Arguments){.positional = arguments->items, .positional_count = arguments->count});
  return value_is_sequence(unwrapped(result)) ? list_from(in, result)
                                              : sequence_value(in->cx, VALUE_LIST, &result, 1);
}

static Value mlx_vjp(Call *call) {
  Interpreter *in = call->in;
  Primals primals = copy_primals(in, list_from(in, call->args[1]));
  Value result = run_on(in, call->args[0], &primals);
  Value gradients = array_vjp(in, leaves_of(in, result), primals.leaves, leaves_of(in, call->args[2]));
  return pair_value(in, result, in_form(in, &primals, gradients));
}

static Value ones_leaf(Walk *walk, Value leaf) {
  return call_op_named(walk->in, "ones_like", POSITIONAL(leaf));
}

static void check_tangents(Interpreter *in, const ValueList *primals, const ValueList *tangents) {
  if (primals->count != tangents->count)
    fail_here(in, "got %zu tangents for %zu primals", tangents->count, primals->count);
  for (size_t i = 0; i < primals->count; i++)
    if (!shape_equal(primals->items[i].array->node->shape, tangents->items[i].array->node->shape))
      fail_here(in, "primal %zu is %s, but its tangent is %s", i, value_type_text(in->cx, primals->items[i]),
                value_type_text(in->cx, tangents->items[i]));
}

// A vjp is linear in its cotangents, and its own vjp by them is the transpose: the jvp. Nothing in that
// depends on their values, so the first pass is never computed.
static Value mlx_jvp(Call *call) {
  Interpreter *in = call->in;
  Primals primals = copy_primals(in, list_from(in, call->args[1]));
  Value tangents = leaves_of(in, call->args[2]);
  check_tangents(in, primals.leaves.list, tangents.list);
  Value result = run_on(in, call->args[0], &primals);
  Primals seeds = copy_primals(in, map_tree(&(Walk){in, .visit = ones_leaf}, result));
  in->is_pushing_forward = true;
  Value gradients = array_vjp(in, leaves_of(in, result), primals.leaves, seeds.leaves);
  in->is_pushing_forward = false;
  return pair_value(in, result, in_form(in, &seeds, array_vjp(in, gradients, seeds.leaves, tangents)));
}

const Builtin gradient_builtins[] = {
    {"mx.grad", mlx_gradient, TAKES(1, "fun", "argnums", "argnames"), .variant = false},
    {"mx.jvp", mlx_jvp, TAKES(3, "fun", "primals", "tangents")},
    {"mx.value_and_grad", mlx_gradient, TAKES(1, "fun", "argnums", "argnames"), .variant = true},
    {"mx.vjp", mlx_vjp, TAKES(3, "fun", "primals", "cotangents")},
    {0},
};
