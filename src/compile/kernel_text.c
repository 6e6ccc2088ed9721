// A kernel as a listing.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compile/scatter.h"

static void write_term(Text *text, size_t start, int64_t scale, char letter, int number) {
  if (scale == 0) return;
  bool is_first = text->length == start;
  text_append(text, scale < 0 ? (is_first ? "-" : " - ") : is_first ? "" : " + ");
  if (abs64(scale) != 1 || !letter) text_printf(text, "%" PRId64 "%s", abs64(scale), letter ? "*" : "");
  if (letter) text_printf(text, "%c%d", letter, number);
}

static char axis_letter(const Kernel *k, int axis) { return axis < k->outer_count ? 'i' : 'j'; }
static int axis_number(const Kernel *k, int axis) {
  return axis < k->outer_count ? axis : axis - k->outer_count;
}

static void write_affine(Text *text, const Kernel *k, const Affine *affine) {
  size_t start = text->length;
  for (int axis = 0; axis < k->axis_count; axis++)
    write_term(text, start, affine->strides[axis], axis_letter(k, axis), axis_number(k, axis));
  for (int i = 0; i < affine->term_count; i++)
    write_term(text, start, affine->terms[i].scale, 'v', affine->terms[i].value);
  write_term(text, start, affine->offset, 0, 0);
  if (text->length == start) text_append(text, "0");
}

static void write_guards(Text *text, const Kernel *k, const Instr *instr, const char *lead) {
  for (int i = 0; i < instr->guard_count; i++) {
    text_printf(text, "%s0 <= ", i ? " and " : lead);
    write_affine(text, k, &instr->guards[i].index);
    text_printf(text, " < %" PRId64, instr->guards[i].extent);
  }
}

static void write_element(Text *text, const Kernel *k, const Instr *instr) {
  int core = core_of_sums(k->arguments[instr->argument].buffer);
  if (is_loader_result(k, instr))
    text_append(text, k->arguments[instr->argument].buffer == LOADED_UPDATES ? "updates" : "indices");
  else
    text_printf(text, "%s%d", core < 0 ? "arg" : "sums", core < 0 ? instr->argument : core);
  text_printf(text, ".%s[", dtype_name(instr->stored));
  write_affine(text, k, &instr->index);
  text_append(text, "]");
}

static void write_call(Text *text, const Instr *instr, const char *name, const char *suffix) {
  text_printf(text, "%s%s(", name, suffix);
  for (int i = 0; i < instr->operand_count; i++)
    text_printf(text, "%sv%d", i ? ", " : "", instr->operands[i]);
  text_append(text, ")");
}

static void write_constant(Text *text, DType type, Scalar value) {
  if (type == DT_COMPLEX64)
    text_printf(text, "%.9g%+.9gj", value.c64.re, value.c64.im);
  else if (type == DT_UINT64)
    text_printf(text, "%" PRIu64, value.u64);
  else if (type == DT_INT64)
    text_printf(text, "%" PRId64, value.i64);
  else
    text_printf(text, "%.*g", type == DT_FLOAT32 ? 9 : 17, scalar_to_double(type, value));
}

static void write_value(Text *text, const Kernel *k, const Instr *instr) {
  switch (instr->kind) {
  case INSTR_CONSTANT: write_constant(text, instr->type, instr->constant); break;
  case INSTR_INDEX: write_affine(text, k, &instr->index); break;
  case INSTR_INSIDE: write_guards(text, k, instr, ""); break;
  case INSTR_LOAD:
    write_element(text, k, instr);
    write_guards(text, k, instr, " if ");
    if (instr->constant.u64) text_append(text, " else "), write_constant(text, instr->type, instr->constant);
    break;
  case INSTR_MAP:
    write_call(text, instr, prim_info[instr->prim].name,
               instr->accuracy >= ACCURACY_RELAXED ? ".relaxed" : "");
    break;
  case INSTR_NARROW: write_call(text, instr, "narrow_to_", dtype_name(instr->stored)); break;
  case INSTR_CHECK:
    text_printf(text, "check(0 <= v%d < %" PRId64 ")", instr->operands[0], instr->extent);
    break;
  case INSTR_REDUCE:
    write_call(text, instr, instr->merges ? "merge_" : "reduce_", reducer_info[instr->reducer].name);
    break;
  case INSTR_SCAN: write_call(text, instr, "scan_", reducer_info[instr->reducer].name); break;
  case INSTR_FIELD: {
    const char *field = reducer_info[k->instrs[instr->operands[0]].reducer].fields[instr->field];
    text_printf(text, "v%d.%s", instr->operands[0], field ? field : "result");
    break;
  }
  case INSTR_STORE: break;
  }
}

static void write_instr(Text *text, const Kernel *k, ValueId id, const char *indent) {
  const Instr *instr = &k->instrs[id];
  text_append(text, indent);
  if (instr->kind == INSTR_STORE) {
    write_element(text, k, instr);
    text_printf(text, instr->sums_band ? " = v%d, summed over band i0" : " = v%d", instr->operands[0]);
    write_guards(text, k, instr, " if ");
  } else {
    text_printf(text, "v%d: %s = ", id, dtype_name(instr->type));
    write_value(text, k, instr);
  }
  text_append(text, "\n");
}

static void write_loop(Text *text, const Kernel *k, int first, int end, const char *lead) {
  text_append(text, lead);
  for (int axis = first; axis < end; axis++)
    text_printf(text, "%s%c%d < %" PRId64 "%s", axis > first ? ", " : " ", axis_letter(k, axis),
                axis_number(k, axis), k->extents[axis], k->is_split && axis == 0 ? " (parts)" : "");
  if (k->bands && first == 0) text_printf(text, ", in %" PRId64 " bands", k->bands);
  text_append(text, ":\n");
}

const char *kernel_text(Context *cx, const Kernel *k) {
  Text text = {.cx = cx};
  write_loop(&text, k, 0, k->outer_count, k->outer_count ? "for" : "once");
  for (int sweep = 0; sweep <= k->sweep_count; sweep++) {
    for (ValueId id = 0; id < k->instr_count; id++)
      if (k->instrs[id].sweep == sweep && is_row_value(k, &k->instrs[id])) write_instr(&text, k, id, "  ");
    if (sweep == k->sweep_count) break;
    write_loop(&text, k, k->outer_count, k->axis_count, "  sweep");
    for (ValueId id = 0; id < k->instr_count; id++)
      if (k->instrs[id].sweep == sweep && !is_row_value(k, &k->instrs[id])) write_instr(&text, k, id, "    ");
  }
  return text_string(&text);
}
