// A listing of a tile program for people.
#include <inttypes.h>

#include "base/text.h"
#include "cpu/tile/program.h"

static const char *const op_names[] = {[OP_LOOP] = "loop",   [OP_LOOKING_LOOP] = "prefetching loop",
                                       [OP_RAMP] = "ramp",   [OP_CONSTANT] = "constant",
                                       [OP_CHECK] = "check", [OP_LOAD] = "load",
                                       [OP_STORE] = "store", [OP_AIM] = "aim",
                                       [OP_ARRAY] = "array", [OP_PLACE] = "place",
                                       [OP_START] = "start", [OP_FINISH] = "finish",
                                       [OP_CHAIN] = "chain"};
static const char *const form_names[FORM_COUNT] = {"point", "row", "column", "tile"};

static void list_op(Text *text, const Op *op) {
  text_append(text, "  ");
  if (op->out != NO_SLOT) text_printf(text, "s%d = ", op->out);
  text_append(text, op_names[op->kind]);
  if (op->kind == OP_CHAIN) text_printf(text, " of %d links", op->chain->link_count);
  if (op->loop) text_printf(text, " %s", form_names[op->form]);
  for (int i = 0; i < 3 && op->in[i] != NO_SLOT; i++) text_printf(text, " s%d", op->in[i]);
  text_append(text, "\n");
}

const char *tile_text(Context *cx, const TileProgram *program) {
  const Tiling *tiling = &program->tiling;
  Text text = {.cx = cx};
  text_printf(&text, "%s\ntile: %d lanes", kernel_text(cx, program->kernel), tiling->width);
  if (tiling->lane_axis != NO_AXIS) text_printf(&text, " along axis %d", tiling->lane_axis);
  if (tiling->row_axis != NO_AXIS)
    text_printf(&text, ", %d rows along axis %d", tiling->height, tiling->row_axis);
  text_printf(&text, "; %" PRId64 " tasks; %" PRId64 " bytes of registers\n", program->tasks,
              program->views_offset);
  for (int stage = 0; stage < program->stage_count; stage++) {
    if (!program->stages[stage].count) continue;
    text_append(&text, stage == 0              ? "each task:\n"
                       : is_sweep_stage(stage) ? "each inner tile:\n"
                                               : "each outer tile:\n");
    FOR_EACH (op, &program->stages[stage]) list_op(&text, op);
  }
  return text_string(&text);
}
