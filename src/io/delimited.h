// Tables of numbers in CSV and TSV, as programs, spreadsheets and people save them.
#pragma once

#include "base/file.h"
#include "graph/shape.h"

#define DECIMAL_COMMA_ADVICE                                                                                 \
  "; if the commas are decimal, quote the numbers or end each line with a semicolon"

// Rows by columns: int64 or uint64 if every cell is written as such, otherwise float64. Titles, a header and
// pandas' index are skipped, with a note. Whatever could be read in two ways is an error.
Tensor delimited_read(Context *cx, const Source *source);
