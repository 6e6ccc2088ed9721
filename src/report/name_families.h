// Names that differ only in their numbers, as those of a model's layers do.
#pragma once

#include "base/context.h"

// Equal for all the names of a family.
const char *name_family(Context *cx, const char *name);
// For two of one family, with a star where they differ, as in "h.*.attn".
const char *name_covering(Context *cx, const char *name, const char *other);
