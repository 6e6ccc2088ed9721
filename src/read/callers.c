#include "read/callers.h"

static bool same_line(Loc a, Loc b) { return a.source == b.source && a.line == b.line; }

// Shares all that it can with the last op's, so that most ops take no memory for it.
const Caller *current_caller(Interpreter *in) {
  const Caller *outer = NULL;
  for (int i = 0; i < in->calls; i++) {
    const Caller **kept = &in->kept_callers[i];
    if (!*kept || (*kept)->outer != outer || !same_line((*kept)->at, in->callers[i]))
      *kept = COPY_ARRAY(in->cx, &((Caller){in->callers[i], outer}), 1);
    outer = *kept;
  }
  return outer;
}
