// A record of the API calls that built a graph. Written out again, they are a JSON graph with the same
// primitives, whatever format it came from.
#pragma once

#include "base/map.h"
#include "ops/ops.h"
#include "read/read.h"

typedef enum {
  NOTE_OP,
  NOTE_METHOD,
  NOTE_SUBSCRIPT, // x, index; with a name, also the value of x.at[index].NAME(value)
  NOTE_ALIAS,     // x, under an identity of its own
  NOTE_GRADIENT,  // lists of results, primals and cotangents
  NOTE_BATCH,     // lists of results, examples and batches
  NOTE_STATE,     // the first value of the state of this name
} NoteKind;

typedef struct {
  NoteKind kind;
  const char *name;
  Arguments arguments;
  Value result;
  bool has_effect; // on the state of random ops, so it matters even if its result is unused
} Note;

typedef struct Journal {
  VEC(Note) notes;
} Journal;

// Keeps the values as they are now. Does nothing without a journal.
void journal_add(Context *cx, Journal *journal, Note note);
// Adds notes for the nodes from `first` on, which were built with no such calls.
void journal_add_primitives(Graph *g, Journal *journal, size_t first);

// The file's graph with its present outputs; it must have been read with `keeps_journal`. Large constants and
// loaded tensors go into `constants`, which the JSON expects beside it as the safetensors `constants_name`.
const char *export_json_graph(Context *cx, const GraphFile *file, const char *constants_name,
                              TensorList *constants);
