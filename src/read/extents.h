// Open extents: those that an input's declaration leaves to the data, or to --set.
#pragma once

#include "read/text/interpreter.h"

#define OPEN_EXTENT (-1)

typedef struct {
  int64_t size;     // or OPEN_EXTENT
  const char *name; // of an open one, equal wherever it appears. NULL stands for "INPUT.AXIS"
} Extent;

// The shape of an input. An open extent comes from the data that the command line gives, else from `own`, the
// shape of a declared value or NULL, else from --set. Errors are reported at the graph's `here`.
Shape input_shape(Interpreter *in, const char *input, const Extent *extents, int rank, const Shape *own);
// For an input whose rank is open too.
Shape input_shape_as_given(Interpreter *in, const char *input);
// For a reader that declares all inputs first: fails, naming them all, if extents are still open, and also if
// the graph must be read again.
void extents_check_decided(Interpreter *in);
bool input_is_given(const Interpreter *in, const char *input);
// The value that the command line gives an input, for a reader that needs it to build. False if there is
// none.
bool input_given_value(Interpreter *in, const char *input, DType dtype, Shape shape, Tensor *value);

// For read.c. An input may use an extent that only a later one's data decides. The graph is then built on a
// guess, and read again with what was learnt.
bool extents_were_misjudged(const GraphFile *file);
// Fails if an extent is still a guess. Unless NULL, `failure` ended the reading before more data could show.
void extents_check_known(Context *cx, const GraphFile *file, const Error *failure);
void extents_carry_over(Context *cx, const GraphFile *from, GraphFile *to);
