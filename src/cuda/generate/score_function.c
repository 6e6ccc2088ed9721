// A function of attention's scores as a member of its form.
#include "graph/attention/score_function.h"
#include "cuda/generate/emitter.h"

static const char *leaf_text(Emitter *e, const ScoreOp *op, int first_array, int tiled_array) {
  if (op->kind == SCORE_GIVEN) return "score";
  static const char *const positions[] = {"batch", "head", "token", "key"};
  if (op->kind == SCORE_POSITION) return positions[op->number];
  int array = first_array + op->number;
  const char *load = widened_text(e, op->dtype,
                                  TEXT("((const raw_%s *)arrays[%d])[Array%d::at(batch, head, token, key)]",
                                       dtype_name(op->dtype), array, array));
  return array == tiled_array ? TEXT("tiled ? *tiled : %s", load) : load;
}

const char *generate_score_function(Context *cx, const char *name, const ScoreFunction *f, int first_array,
                                    int tiled_array) {
  // Each op is instruction 2 i, and its rounding, if any, the next.
  Instr *instrs = NEW_ARRAY(cx, Instr, 2 * f->count);
  ValueId results[MOST_SCORE_OPS] = {0};
  Emitter *e = &(Emitter){cx,
                          &(Kernel){.instrs = instrs},
                          &(Schedule){0},
                          .values = NEW_ARRAY(cx, ValueState, 2 * f->count),
                          .body = {.cx = cx},
                          .depth = 2};
  open_block(
      e,
      "static INLINE %s %s(f32 score, const void *const *arrays, const f32 *tiled, int batch, int head, int token, int key) ",
      rule_suffix(dtype_widened(score_result(f)->dtype)), name);
  for (int i = 0; i < f->count; i++) {
    const ScoreOp *op = &f->ops[i];
    ValueId id = 2 * i;
    instrs[id] = (Instr){op->kind == SCORE_CONSTANT ? INSTR_CONSTANT : INSTR_MAP, dtype_widened(op->dtype),
                         op->operand_count, .prim = op->prim, .constant = op->constant};
    for (int j = 0; j < op->operand_count; j++) instrs[id].operands[j] = results[op->operands[j]];
    bool is_leaf = op->kind != SCORE_MAP && op->kind != SCORE_CONSTANT;
    emit(e, "const %s v%d = %s;", scalar_type(e, id), id,
         is_leaf ? leaf_text(e, op, first_array, tiled_array) : expression_text(e, id));
    results[i] = id + op->rounds;
    instrs[id + 1] = (Instr){INSTR_NARROW, instrs[id].type, 1, {id}, .stored = op->dtype};
    if (op->rounds) emit(e, "const %s v%d = %s;", scalar_type(e, id), id + 1, expression_text(e, id + 1));
  }
  emit(e, "return v%d;", results[f->count - 1]);
  close_block(e);
  return text_string(&e->body);
}
