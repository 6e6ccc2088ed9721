// The usual request, an object of numbers and regular lists of them, read without building a tree: that would
// cost many times a small model's evaluation.
#pragma once

#include "run/given.h"

// Gives int64 or float64 arrays that count as tables. False on anything else, good or bad, which is left to
// the JSON reader. `text` ends with a NUL.
bool plain_request_parse(Context *cx, const char *text, size_t size, GivenList *list);
