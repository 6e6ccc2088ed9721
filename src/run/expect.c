#include <string.h>

#include "base/console.h"
#include "base/suggest.h"
#include "io/convert.h"
#include "run/conversion.h"
#include "run/names.h"
#include "run/verify.h"

#define MOST_MISSING_NAMED 10

static void add_missing(const Graph *graph, const char *name, const char *path, Findings *findings) {
  Suggestion near = {.wrong = name};
  FOR_EACH (output, &graph->outputs) suggestion_offer(&near, output->name);
  findings_add(graph->cx, findings, NOWHERE, "'%s' expects an output '%s', which the graph lacks%s", path,
               name, suggestion_text(graph->cx, &near));
}

// NumPy's formats hold a bfloat16 as a float32, and a table has neither a type nor a rank of its own.
static Tensor as_expected_of(Context *cx, const Given *expected, Tensor want, Tensor got) {
  if (expected->is_table && table_fits(want.shape, got.shape)) want.shape = got.shape;
  bool is_numpy = !strcmp(expected->file.format, "npy") || !strcmp(expected->file.format, "npz");
  bool converts = expected->is_table ? plain_first_misfit(want, got.dtype) < 0
                                     : is_numpy && got.dtype == DT_BFLOAT16 && want.dtype == DT_FLOAT32;
  return converts ? tensor_convert(cx, want, got.dtype) : want;
}

size_t check_expected(Reference *reference, const Graph *whole, const TensorList *outputs,
                      const Given *expected, Tolerance tolerance, bool *is_checked, Findings *findings) {
  Context *cx = whole->cx;
  bool is_nameless = expected->file.is_single && !expected->name;
  if (is_nameless && outputs->count != 1)
    fail(cx, NOWHERE, "'%s' names no output: write --expect NAME=%s", expected->path, expected->path);
  Map by_name = {0}, declared = {0};
  FOR_EACH (output, &whole->outputs) map_put_name(cx, &declared, output->name, output->node);
  FOR_EACH (output, outputs) map_put_name(cx, &by_name, output->name, output);

  size_t compared = 0, missing = 0, earlier_findings = findings->count;
  NameList skipped = {.text.cx = cx};
  FOR_EACH (want, &expected->file.tensors) {
    const NamedTensor *got = is_nameless ? outputs->items : map_get_name(&by_name, want->name);
    if (!got && map_get_name(&declared, want->name))
      names_add(&skipped, want->name);
    else if (!got && missing++ < MOST_MISSING_NAMED)
      add_missing(whole, want->name, expected->path, findings);
    if (!got) continue;
    tensor_check_readable(cx, want, expected->path);
    size_t index = (size_t)(got - outputs->items);
    is_checked[index] = true;
    compared++;
    Tensor wanted = as_expected_of(cx, expected, want->tensor, got->tensor);
    const char *note,
        *difference = reference_difference(cx, reference, index, got->tensor, wanted, tolerance, &note);
    if (note) reference_note(cx, reference, got->name, format_string(cx, "'%s'", expected->path), note);
    if (difference)
      findings_add(cx, findings, NOWHERE, "output '%s' does not match '%s': %s", got->name, expected->path,
                   difference);
  }
  if (missing > MOST_MISSING_NAMED)
    findings_add(cx, findings, NOWHERE, "'%s' expects %zu more outputs that the graph lacks", expected->path,
                 missing - MOST_MISSING_NAMED);
  if (!compared && findings->count == earlier_findings)
    fail(cx, path_loc(cx, expected->path), "it holds none of the outputs that were computed");
  if (skipped.count)
    console_note(cx, "in '%s' but not computed, so not checked: %s", expected->path, names_text(&skipped));
  return compared;
}
