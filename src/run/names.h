// The first few of many names, for a message.
#pragma once

#include "base/text.h"

typedef struct {
  Text text;
  size_t count;
} NameList; // starts as {.text.cx = cx}

void names_add(NameList *list, const char *name);
// "'a', 'b' and 7 more", or "none".
const char *names_text(const NameList *list);
