#include "report/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/quote.h"

void table_cell(Table *table, const char *format, ...) {
  Text cell = {.cx = table->cx};
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&cell, format, arguments);
  va_end(arguments);
  PUSH(table->cx, &table->cells, printable(table->cx, text_string(&cell)));
}

void table_row(Table *table, const char *const *cells) {
  for (size_t i = 0; table->alignment[i]; i++) table_cell(table, "%s", cells[i]);
}

const char *table_text(const Table *table) {
  size_t columns = strlen(table->alignment);
  int *widths = NEW_ARRAY(table->cx, int, columns);
  for (size_t i = 0; i < table->cells.count; i++) {
    int width = display_width(table->cells.items[i]);
    if (width > widths[i % columns]) widths[i % columns] = width;
  }
  Text text = {.cx = table->cx};
  int gap = table->indent; // spaces are only written once something follows them
  for (size_t i = 0; i < table->cells.count; i++) {
    const char *cell = table->cells.items[i];
    size_t column = i % columns;
    int padding = widths[column] - display_width(cell),
        before = table->alignment[column] == 'r' ? padding : 0;
    if (*cell) text_printf(&text, "%*s%s", gap + before, "", cell);
    gap = (*cell ? padding - before : gap + padding) + 2;
    if (column + 1 < columns) continue;
    text_append(&text, "\n");
    gap = table->indent;
  }
  return text_string(&text);
}

// A spreadsheet would run text that starts like a formula.
static bool is_formula(const char *cell) {
  char *end;
  strtod(cell, &end);
  return *end && strchr("=+-@", *cell);
}

const char *table_csv(const Table *table) {
  size_t columns = strlen(table->alignment);
  Text text = {.cx = table->cx};
  for (size_t i = 0; i < table->cells.count; i++) {
    const char *cell = table->cells.items[i], *quote = strpbrk(cell, ",\";") ? "\"" : "";
    text_printf(&text, "%s%s", quote, is_formula(cell) ? "'" : "");
    for (const char *at = cell; *at; at++)
      text_append_bytes(&text, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    text_printf(&text, "%s%c", quote, (i + 1) % columns ? ',' : '\n');
  }
  return text_string(&text);
}

const char *table_markdown(const Table *table) {
  size_t columns = strlen(table->alignment);
  Text text = {.cx = table->cx};
  for (size_t i = 0; i < table->cells.count; i++) {
    text_append(&text, "| ");
    for (const char *at = table->cells.items[i]; *at; at++)
      text_printf(&text, "%s%c", strchr("\\`*_[]<>|&~$", *at) ? "\\" : "", *at);
    text_append(&text, (i + 1) % columns ? " " : " |\n");
    if (i + 1 != columns) continue;
    for (const char *side = table->alignment; *side; side++)
      text_append(&text, *side == 'r' ? "| ---: " : "| --- ");
    text_append(&text, "|\n");
  }
  return text_string(&text);
}
