// Places in the files that a graph came from.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *path;
  const char *text; // UTF-8; NULL for a binary file
  size_t size;
} Source;

// Lines and columns count from 1, columns in characters. Line 0 means the file as a whole.
typedef struct {
  const Source *source;
  uint32_t line, column;
} Loc;

#define NOWHERE ((Loc){0})

// A binary file has lines only if it is one of these, whose line n is the node named nodes[n - 1].
typedef struct {
  Source source;
  const char *const *nodes;
} ModelSource;

// The name of the node at `at`, or NULL if it is no place in a model.
static inline const char *source_node(Loc at) {
  return at.source && !at.source->text && at.line ? ((const ModelSource *)at.source)->nodes[at.line - 1]
                                                  : NULL;
}

// The text of the line at `at` without its ending, or NULL if there is none.
const char *source_line(Loc at, size_t *length);
