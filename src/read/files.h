// The other files that a graph names. While a graph is read, its context confines every file_read to what a
// graph may read (base/access.h) and enters the file in the ledger, so that no option replaces it.
#pragma once

#include "base/file.h"
#include "read/text/interpreter.h"

// The file that `path` means in the file `beside`. Fails if the graph may not read it.
const char *graph_file_path(Interpreter *in, const char *beside, const char *path);
// The same, and its bytes.
Bytes graph_file_read(Interpreter *in, const char *beside, const char *path);
// The strings in a value of --set may be paths, which the graph may then read.
void graph_files_grant(Interpreter *in, Value setting);
