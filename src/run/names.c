#include "run/names.h"

#define MAX_NAMES_SHOWN 6

void names_add(NameList *list, const char *name) {
  if (list->count++ < MAX_NAMES_SHOWN) text_printf(&list->text, "%s'%s'", list->count > 1 ? ", " : "", name);
}

const char *names_text(const NameList *list) {
  if (list->count <= MAX_NAMES_SHOWN) return list->count ? text_string(&list->text) : "none";
  return format_string(list->text.cx, "%s and %zu more", text_string(&list->text),
                       list->count - MAX_NAMES_SHOWN);
}
