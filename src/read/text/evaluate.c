// Expressions.
#include "read/text/modules.h"

void evaluate_item(Interpreter *in, Frame *frame, Expr *item, ValueList *values) {
  bool starred = item->kind == EXPR_STARRED;
  Value value = evaluate_expr(in, frame, starred ? item->first : item);
  in->g->here = item->at;
  if (starred)
    list_extend(in, values, value);
  else
    PUSH(in->cx, values, value);
}

static Value evaluate_sequence(Interpreter *in, Frame *frame, const Expr *expr) {
  Value sequence = sequence_value(in->cx, expr->kind == EXPR_LIST ? VALUE_LIST : VALUE_TUPLE, NULL, 0);
  for (const Expr *item = expr->first; item; item = item->next) sequence.list->capacity++;
  sequence.list->items = NEW_ARRAY(in->cx, Value, sequence.list->capacity);
  for (Expr *item = expr->first; item; item = item->next) evaluate_item(in, frame, item, sequence.list);
  return sequence;
}

static void evaluate_entry(Interpreter *in, Frame *frame, const Expr *entry, Dict *dict) {
  Value first = evaluate_expr(in, frame, entry->first);
  Value second = entry->kind == EXPR_PAIR ? evaluate_expr(in, frame, entry->second) : none_value();
  in->g->here = entry->at;
  if (entry->kind == EXPR_PAIR)
    dict_put(in, dict, first, second);
  else if (dict_of(first))
    dict_update(in, dict, first);
  else
    fail_type(in, first, "the value after **", "a dict");
}

static Value evaluate_dict(Interpreter *in, Frame *frame, const Expr *expr) {
  Dict *dict = dict_new(in);
  for (const Expr *entry = expr->first; entry; entry = entry->next) evaluate_entry(in, frame, entry, dict);
  return object_value(&dict->base);
}

static Value evaluate_set(Interpreter *in, Frame *frame, const Expr *expr) {
  Value items = evaluate_expr(in, frame, expr->first);
  in->g->here = expr->at;
  return call_value(in, library_member(in, "_sets", "set"), POSITIONAL(items));
}

static Value evaluate_slice(Interpreter *in, Frame *frame, const Expr *expr) {
  Expr *parts[] = {expr->first, expr->second, expr->third};
  Value values[3];
  for (int i = 0; i < 3; i++) values[i] = parts[i] ? evaluate_expr(in, frame, parts[i]) : none_value();
  return sequence_value(in->cx, VALUE_SLICE, values, 3);
}

static Value evaluate_chain(Interpreter *in, Frame *frame, const Expr *chain) {
  Value left = evaluate_expr(in, frame, chain->first), result = left;
  for (const Expr *link = chain->second; link; link = link->next) {
    bool is_logical = link->op == OPERATOR_AND || link->op == OPERATOR_OR;
    bool compares = operator_info[link->op].precedence == BINDS_COMPARISON;
    in->g->here = link->at;
    if (is_logical || (compares && link != chain->second))
      if (is_true(in, result) == (link->op == OPERATOR_OR)) break;
    Value right = evaluate_expr(in, frame, link->first);
    in->g->here = link->at;
    result = is_logical ? right : apply_binary(in, link->op, left, right);
    left = compares ? right : result;
  }
  return result;
}

bool evaluate_test(Interpreter *in, Frame *frame, Expr *test) {
  Value value = evaluate_expr(in, frame, test);
  in->g->here = test->at;
  return is_true(in, value);
}

// `frame` is the comprehension's own, and `result` its list or dict.
static void run_clauses(Interpreter *in, Frame *frame, const Expr *comprehension, const Expr *clause,
                        Value result) {
  descend(in);
  if (!clause && result.kind == VALUE_LIST) {
    evaluate_item(in, frame, comprehension->first, result.list);
  } else if (!clause) {
    evaluate_entry(in, frame, comprehension->first, (Dict *)result.object);
  } else if (clause->kind == EXPR_IF) {
    if (evaluate_test(in, frame, clause->first)) run_clauses(in, frame, comprehension, clause->next, result);
  } else {
    Value item = evaluate_expr(in, clause == comprehension->second ? frame->parent : frame, clause->second);
    in->g->here = clause->second->at;
    for (Iterator items = iterate(in, item); iterator_next(in, &items, &item); in->g->here = clause->at) {
      assign_target(in, frame, clause->first, item);
      run_clauses(in, frame, comprehension, clause->next, result);
    }
  }
  ascend(in);
}

static Value evaluate_comprehension(Interpreter *in, Frame *outer, const Expr *expr) {
  Value result = expr->first->kind == EXPR_PAIR ? object_value(&dict_new(in)->base) : empty_list(in);
  Frame *frame = frame_open(in, expr->scope, outer);
  run_clauses(in, frame, expr, expr->second, result);
  frame_close(frame);
  return result;
}

static Value evaluate_fstring(Interpreter *in, Frame *frame, const Expr *expr) {
  Text text = {.cx = in->cx};
  for (const Expr *part = expr->first; part; part = part->next) {
    if (part->kind == EXPR_CONSTANT) {
      if (*part->constant.string) text_append(&text, part->constant.string);
      continue;
    }
    Value value = evaluate_expr(in, frame, part->first);
    const char *specification = part->second ? evaluate_expr(in, frame, part->second).string : "";
    in->g->here = part->at;
    append_formatted(in, &text, value, part->conversion, specification);
  }
  return string_value(text_string(&text));
}

// An operation on the value of `first`, and of `second` if there is one.
static Value evaluate_operation(Interpreter *in, Frame *frame, const Expr *expr) {
  Value first = evaluate_expr(in, frame, expr->first);
  Value second = expr->second ? evaluate_expr(in, frame, expr->second) : none_value();
  in->g->here = expr->at;
  if (expr->kind == EXPR_UNARY) return apply_unary(in, expr->op, first);
  return expr->kind == EXPR_ATTRIBUTE ? attribute_get(in, first, expr->name) : item_get(in, first, second);
}

static Value evaluate_walrus(Interpreter *in, Frame *frame, const Expr *expr) {
  Value value = evaluate_expr(in, frame, expr->second);
  name_set(in, frame, expr->first, value);
  return value;
}

static Value evaluate_kind(Interpreter *in, Frame *frame, Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT: return expr->constant;
  case EXPR_NAME: return name_get(in, frame, expr);
  case EXPR_LACKING: fail_lacking(in, "%s is not supported in a graph", expr->name);
  case EXPR_SET: return evaluate_set(in, frame, expr);
  case EXPR_CLASS: return evaluate_class(in, frame, expr);
  case EXPR_LIST:
  case EXPR_TUPLE: return evaluate_sequence(in, frame, expr);
  case EXPR_DICT: return evaluate_dict(in, frame, expr);
  case EXPR_SLICE: return evaluate_slice(in, frame, expr);
  case EXPR_ATTRIBUTE:
  case EXPR_SUBSCRIPT:
  case EXPR_UNARY: return evaluate_operation(in, frame, expr);
  case EXPR_CALL: return evaluate_call(in, frame, expr);
  case EXPR_CHAIN: return evaluate_chain(in, frame, expr);
  case EXPR_CONDITIONAL:
    return evaluate_expr(in, frame, evaluate_test(in, frame, expr->first) ? expr->second : expr->third);
  case EXPR_WALRUS: return evaluate_walrus(in, frame, expr);
  case EXPR_FUNCTION: return make_closure(in, frame, expr->definition);
  case EXPR_COMPREHENSION: return evaluate_comprehension(in, frame, expr);
  case EXPR_FSTRING: return evaluate_fstring(in, frame, expr);
  default: fail_here(in, "a starred value must be an item of a list, a tuple or a call");
  }
}

Value evaluate_expr(Interpreter *in, Frame *frame, Expr *expr) {
  in->g->here = expr->at;
  descend(in);
  Value value = evaluate_kind(in, frame, expr);
  ascend(in);
  return value;
}
