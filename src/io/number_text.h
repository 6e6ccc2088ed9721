// Numbers as text.
#pragma once

#include "graph/scalar.h"

typedef struct {
  char text[72];
} Digits;

// The fewest digits that read back as the same value of the float type, as Python writes them: 1.0, 1e-05,
// inf.
Digits float_digits(DType dtype, double value);
// The same, into as much room as a Digits has. Gives the length.
size_t spell_float(char *text, DType dtype, double value);
// Any element, as Python writes it, but for "true" and "false".
Digits scalar_digits(DType dtype, Scalar value);
// For people: "512 B", "1.50 GB"; "2.31 us", "1.20 s".
Digits byte_digits(int64_t bytes);
Digits time_digits(double milliseconds);
