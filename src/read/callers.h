// The calls that led to an op, kept for profiles and pictures.
#pragma once

#include "read/text/interpreter.h"

// Those in progress, or NULL at the top level.
const Caller *current_caller(Interpreter *in);
