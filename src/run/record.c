#include "run/record.h"

#include "base/text.h"

const char *run_label(Context *cx, const Run *run) {
  Text label = {.cx = cx};
  text_append(&label, run->path);
  if (run->data_set) text_printf(&label, " %s", path_base_name(run->data_set));
  for (size_t i = 0; i < run->swept_count; i++)
    text_printf(&label, " %s=%s", run->swept[i].name, run->swept[i].value);
  return text_string(&label);
}
