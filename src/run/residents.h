// Arrays that stay on the device for several programs: one copy of the weights, and of a stream's state.
#pragma once

#include "compile/backend.h"
#include "run/inputs.h"

typedef struct Residents Residents;

// Arrays live as long as `cx`. A stream's programs share their state too, and its other arrays go with the
// last program that uses them.
Residents *residents_new(Context *cx, Device *device, bool is_for_stream);
// Whether a state of this name is there already.
bool residents_have_state(const Residents *residents, const char *name);
// Fills in the program's `shared`, before it is allocated. `values`
// is by input, and has no data where `inputs` decides.
void residents_share(Residents *residents, Program *program, Inputs *inputs, const Tensor *values);
