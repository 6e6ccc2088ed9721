// Files of other frameworks, which people try as the graph.
#pragma once

#include "base/file.h"

// If the file is one of them, fails with its name and the way to run it.
void refuse_foreign_model(Context *cx, const char *path, Bytes bytes);
