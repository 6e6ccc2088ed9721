#include "cli/data_sets.h"

#include <string.h>

#include "base/text.h"
#include "read/onnx/onnx.h"

const char *data_set_folder(Context *cx, const char *path, size_t number) {
  if (!path_has_extension(path, ".onnx")) return NULL;
  const char *folder = path_beside(cx, path, format_string(cx, "test_data_set_%zu", number));
  return path_is_folder(folder) ? folder : NULL;
}

Runs runs_with_data_sets(Context *cx, const Options *o, Runs runs) {
  bool has_own_values = o->inputs.count || o->expected.count || o->settings.count || o->sweeps.count ||
                        o->seed.is_given || o->steps.is_given || o->until || o->stream;
  bool wants_one_run = options_given_with(o, IS_FOR_ONE) || o->bench.is_given || o->baseline || o->table ||
                       o->plot || o->report || o->format || o->inspect || o->dry_run;
  if (has_own_values || wants_one_run) return runs;
  Runs all = {0};
  FOR_EACH (run, &runs) {
    bool has_several = data_set_folder(cx, run->path, 1);
    if (!has_several) PUSH(cx, &all, *run);
    for (size_t number = !data_set_folder(cx, run->path, 0);
         has_several && (run->data_set = data_set_folder(cx, run->path, number)); number++)
      PUSH(cx, &all, *run);
  }
  return all;
}

// A tensor goes by its own name where the model has that, and otherwise by its place.
void data_set_read(const Job *job, const char *folder, bool of_outputs, GivenList *list) {
  Context *cx = job->cx;
  const OnnxModel *model = onnx_parse(cx, job->path, job->bytes);
  NamedNodes names = (of_outputs ? onnx_results : onnx_parameters)(cx, model);
  for (size_t place = 0;; place++) {
    const char *path = format_string(cx, "%s/%s_%zu.pb", folder, of_outputs ? "output" : "input", place);
    if (!path_exists(path)) return;
    Given given = {.path = path, .file = tensors_read(cx, path, NOWHERE)};
    if (given.file.tensors.count != 1) fail(cx, path_loc(cx, path), "this is not one tensor");
    NamedTensor *array = given.file.tensors.items;
    given.name = place < names.count ? names.items[place].name : array->name;
    FOR_EACH (known, &names)
      if (!strcmp(known->name, array->name)) given.name = known->name;
    array->name = given.name;
    PUSH(cx, list, given);
  }
}
