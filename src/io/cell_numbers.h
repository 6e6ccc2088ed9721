// Numbers as the cells of a table spell them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  bool is_integer; // then `integer` is exact
  __int128 integer;
  double real;
} CellNumber;

// Reads the cell with `point` as the decimal mark. The other of '.' and ',' may group thousands, as may a
// space or an apostrophe. False if it is no number that way.
bool cell_number(const char *cell, size_t length, char point, CellNumber *number);
