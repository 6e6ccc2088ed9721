// Tables with aligned columns.
#pragma once

#include "base/text.h"
#include "base/vec.h"

typedef struct {
  Context *cx;
  const char *alignment; // 'l' or 'r' for each column
  int indent;
  VEC(const char *) cells; // row by row
} Table;

// Adds the next cell, made printable.
PRINTF_LIKE(2, 3) void table_cell(Table *table, const char *format, ...);
// Adds a cell for each column.
void table_row(Table *table, const char *const *cells);
#define TABLE_ROW(table, ...) table_row(table, (const char *const[]){__VA_ARGS__})
const char *table_text(const Table *table);
// The first row is the header in these.
const char *table_csv(const Table *table);
const char *table_markdown(const Table *table);
