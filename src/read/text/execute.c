// Statements.
#include "read/text/modules.h"

static void unpack(Interpreter *in, Frame *frame, const Expr *targets, Value value) {
  size_t wanted = 0;
  bool has_star = false;
  for (const Expr *target = targets->first; target; target = target->next) {
    if (target->kind == EXPR_STARRED)
      has_star = true;
    else
      wanted++;
  }
  const ValueList *values = (value.kind == VALUE_TUPLE ? value : list_from(in, value)).list;
  if (has_star ? values->count < wanted : values->count != wanted)
    raise_error(in, "ValueError", "cannot unpack %zu values into %s%zu names", values->count,
                has_star ? "at least " : "", wanted);
  size_t next = 0, starred = values->count - wanted;
  for (Expr *target = targets->first; target; target = target->next) {
    if (target->kind == EXPR_STARRED) {
      assign_target(in, frame, target->first,
                    sequence_value(in->cx, VALUE_LIST, starred ? &values->items[next] : NULL, starred));
      next += starred;
    } else {
      assign_target(in, frame, target, values->items[next++]);
    }
  }
}

// An item or an attribute, whose parts are evaluated once however it is then used.
typedef struct {
  const Expr *target;
  Value owner, index;
} Place;

static Place evaluate_place(Interpreter *in, Frame *frame, const Expr *target) {
  Place place = {target, .owner = evaluate_expr(in, frame, target->first)};
  if (target->kind == EXPR_SUBSCRIPT) place.index = evaluate_expr(in, frame, target->second);
  in->g->here = target->at;
  return place;
}

static Value place_get(Interpreter *in, Place place) {
  return place.target->kind == EXPR_SUBSCRIPT ? item_get(in, place.owner, place.index)
                                              : attribute_get(in, place.owner, place.target->name);
}

static void place_set(Interpreter *in, Place place, const Value *value) {
  if (place.target->kind == EXPR_SUBSCRIPT)
    item_set(in, place.owner, place.index, value);
  else
    attribute_set(in, place.owner, place.target->name, value);
}

static bool is_place(const Expr *target) {
  return target->kind == EXPR_SUBSCRIPT || target->kind == EXPR_ATTRIBUTE;
}

void assign_target(Interpreter *in, Frame *frame, Expr *target, Value value) {
  in->g->here = target->at;
  spend(in, 1);
  if (target->kind == EXPR_NAME)
    name_set(in, frame, target, value);
  else if (is_place(target))
    place_set(in, evaluate_place(in, frame, target), &value);
  else
    unpack(in, frame, target, value);
}

static void delete_target(Interpreter *in, Frame *frame, Expr *target) {
  in->g->here = target->at;
  spend(in, 1);
  if (target->kind == EXPR_NAME) {
    Variable *variable = name_variable(in, frame, target);
    if (!variable->is_set && !variable->deferred) fail_here(in, "'%s' has no value to delete", target->name);
    *variable = (Variable){.name = variable->name};
  } else if (is_place(target)) {
    place_set(in, evaluate_place(in, frame, target), NULL);
  } else {
    for (Expr *item = target->first; item; item = item->next) delete_target(in, frame, item);
  }
}

static void execute_assignment(Interpreter *in, Frame *frame, const Stmt *stmt) {
  if (!frame && assign_or_defer(in, stmt)) return;
  Value value = evaluate_expr(in, frame, stmt->value);
  for (Expr *target = stmt->target; target; target = target->next) assign_target(in, frame, target, value);
}

static Value augment(Interpreter *in, Frame *frame, const Stmt *stmt, Value old) {
  Value operand = evaluate_expr(in, frame, stmt->value);
  in->g->here = stmt->at;
  return apply_in_place(in, stmt->op, old, operand);
}

static void execute_augmented(Interpreter *in, Frame *frame, const Stmt *stmt) {
  Expr *target = stmt->target;
  if (target->kind == EXPR_NAME) {
    name_set(in, frame, target, augment(in, frame, stmt, name_get(in, frame, target)));
    return;
  }
  Place place = evaluate_place(in, frame, target);
  Value result = augment(in, frame, stmt, place_get(in, place));
  place_set(in, place, &result);
}

static Flow execute_if(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  while (!evaluate_test(in, frame, stmt->value)) {
    stmt = stmt->otherwise;
    bool is_elif = stmt && stmt->kind == STMT_IF && !stmt->next;
    if (!is_elif) return execute_block(in, frame, stmt, returned);
  }
  return execute_block(in, frame, stmt->body, returned);
}

static Flow execute_for(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  Value item = evaluate_expr(in, frame, stmt->value);
  in->g->here = stmt->value->at;
  for (Iterator items = iterate(in, item); iterator_next(in, &items, &item); in->g->here = stmt->at) {
    assign_target(in, frame, stmt->target, item);
    Flow flow = execute_block(in, frame, stmt->body, returned);
    if (flow == FLOW_BREAK) return FLOW_NEXT;
    if (flow == FLOW_RETURN) return flow;
  }
  return execute_block(in, frame, stmt->otherwise, returned);
}

static Flow execute_while(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  while (evaluate_test(in, frame, stmt->value)) {
    Flow flow = execute_block(in, frame, stmt->body, returned);
    if (flow == FLOW_BREAK) return FLOW_NEXT;
    if (flow == FLOW_RETURN) return flow;
  }
  return execute_block(in, frame, stmt->otherwise, returned);
}

static void execute_assert(Interpreter *in, Frame *frame, const Stmt *stmt) {
  if (evaluate_test(in, frame, stmt->value)) return;
  const char *message = stmt->message ? value_str(in, evaluate_expr(in, frame, stmt->message)) : NULL;
  in->g->here = stmt->at;
  raise_error(in, "AssertionError", "assertion failed%s%s", message ? ": " : "", message ? message : "");
}

Flow execute_statement(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  switch (stmt->kind) {
  case STMT_EXPRESSION: evaluate_expr(in, frame, stmt->value); break;
  case STMT_ASSIGN: execute_assignment(in, frame, stmt); break;
  case STMT_AUGMENTED: execute_augmented(in, frame, stmt); break;
  case STMT_ASSERT: execute_assert(in, frame, stmt); break;
  case STMT_DELETE: delete_target(in, frame, stmt->target); break;
  case STMT_IMPORT: execute_import(in, frame, stmt); break;
  case STMT_EXCEPT:
  case STMT_PASS: spend(in, 1); break;
  case STMT_WHILE: return execute_while(in, frame, stmt, returned);
  case STMT_TRY: return execute_try(in, frame, stmt, returned);
  case STMT_FINALLY: return execute_finally(in, frame, stmt, returned);
  case STMT_WITH: return execute_with(in, frame, stmt, returned);
  case STMT_RAISE: return execute_raise(in, frame, stmt, returned);
  case STMT_IF: return execute_if(in, frame, stmt, returned);
  case STMT_FOR: return execute_for(in, frame, stmt, returned);
  case STMT_RETURN: *returned = evaluate_expr(in, frame, stmt->value); return FLOW_RETURN;
  case STMT_BREAK: return FLOW_BREAK;
  case STMT_CONTINUE: return FLOW_CONTINUE;
  }
  return FLOW_NEXT;
}

Flow execute_block(Interpreter *in, Frame *frame, const Stmt *first, Value *returned) {
  Flow flow = FLOW_NEXT;
  descend(in);
  for (const Stmt *stmt = first; stmt && flow == FLOW_NEXT; stmt = stmt->next)
    flow = execute_statement(in, frame, stmt, returned);
  ascend(in);
  return flow;
}
