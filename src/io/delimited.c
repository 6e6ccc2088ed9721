#include "io/delimited.h"

#include <ctype.h>
#include <string.h>

#include "base/console.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/vec.h"
#include "io/cell_numbers.h"

#define SHOWN_CELL 40

typedef struct {
  const char *start;
  size_t length;
} Cell;

// A place in the file, and the row that was read last.
typedef struct {
  Context *cx;
  const Source *source;
  char separator; // a space stands for any run of them
  const char *at, *row_start;
  uint32_t line, row_line;
  VEC(Cell) cells; // without the empty ones at the end
} Rows;

static _Noreturn void fail_cell(const Rows *r, Cell cell, const char *problem) {
  fail(r->cx, (Loc){r->source, r->row_line, (uint32_t)(cell.start - r->row_start) + 1}, "'%.*s' %s",
       (int)min64((int64_t)cell.length, SHOWN_CELL), cell.start, problem);
}

static Cell trimmed(const char *start, const char *end) {
  for (;;) {
    if (start < end && isspace((unsigned char)*start))
      start++;
    else if (start < end && isspace((unsigned char)end[-1]))
      end--;
    else if (end - start >= 2 && !memcmp(start, "\u00a0", 2))
      start += 2;
    else if (end - start >= 2 && !memcmp(end - 2, "\u00a0", 2))
      end -= 2;
    else
      return (Cell){start, (size_t)(end - start)};
  }
}

static Cell read_cell(Rows *r) {
  const char *start = r->at + strspn(r->at, " "), *end = start;
  if (*start == '"')
    for (end++; *end && (*end != '"' || end[1] == '"'); end += 1 + (*end == '"')) r->line += *end == '\n';
  r->at = end + strcspn(end, (char[]){r->separator, '\n', 0});
  Cell cell = trimmed(start, r->at);
  return *start == '"' && *end == '"' && cell.start + cell.length == end + 1 ? trimmed(start + 1, end) : cell;
}

// Passes over blank rows and comments. False at the file's end.
static bool next_row(Rows *r) {
  for (r->cells.count = 0; !r->cells.count && *r->at; r->at += *r->at == '\n') {
    r->row_start = r->at;
    r->row_line = ++r->line;
    if (r->at[0] == '#' && !isupper((unsigned char)r->at[1])) r->at += strcspn(r->at, "\n");
    do {
      Cell cell = read_cell(r);
      PUSH(r->cx, &r->cells, cell);
    } while (*r->at == r->separator && r->at++);
    while (r->cells.count && !r->cells.items[r->cells.count - 1].length) r->cells.count--;
  }
  return r->cells.count;
}

static bool is_number(Cell cell) {
  CellNumber number;
  return cell_number(cell.start, cell.length, '.', &number) ||
         cell_number(cell.start, cell.length, ',', &number);
}

static bool is_wide_digit(const char *at) { return !strncmp(at, "\xef\xbc", 2) && (uint8_t)at[2] <= 0x99; }

// As "about 1.5" does.
static bool ends_in_number(Cell cell) {
  const char *space = memrchr(cell.start, ' ', cell.length);
  return space && is_number((Cell){space + 1, (size_t)(cell.start + cell.length - space - 1)});
}

// A mistyped or missing value must not turn a row of data into a header.
static bool is_label(Cell cell) {
  static const char *const missing[] = {"na",      "n/a",     "null",  "none", "#n/a",
                                        "#value!", "#div/0!", "#num!", "#ref!"};
  size_t letters = 0, digits = 0;
  for (size_t i = 0; i < COUNT_OF(missing); i++)
    if (cell.length == strlen(missing[i]) && !strncasecmp(cell.start, missing[i], cell.length)) return false;
  for (size_t i = 0; i < cell.length; i++) {
    letters += isalpha((unsigned char)cell.start[i]) ||
               ((uint8_t)cell.start[i] >= 0xc3 && !is_wide_digit(cell.start + i));
    digits += isdigit((unsigned char)cell.start[i]) != 0;
  }
  return letters && !is_number(cell) && (isalpha((unsigned char)*cell.start) || letters > digits);
}

typedef struct {
  size_t labels, others; // of the cells that are not empty
} Census;

static Census census_of(const Rows *r) {
  Census census = {0};
  FOR_EACH (cell, &r->cells) *(is_label(*cell) ? &census.labels : &census.others) += cell->length != 0;
  return census;
}

// Going by the last row, which is the likeliest to be data.
static char find_separator(const char *text) {
  const char *end = text + strlen(text);
  while (end > text && strchr(" \t\n,;\"", end[-1])) end--;
  const char *start = end;
  while (start > text && start[-1] != '\n') start--;
  bool is_quoted = false, has[UINT8_MAX + 1] = {0};
  for (const char *at = start; *at && *at != '\n'; at++) {
    is_quoted ^= *at == '"';
    has[(uint8_t)*at] |= !is_quoted && (!isspace((unsigned char)*at) || at < end);
  }
  for (const char *mark = ";\t|,"; *mark; mark++)
    if (has[(uint8_t)*mark]) return *mark;
  return has[' '] ? ' ' : ',';
}

// pandas' header for unnamed columns: an empty cell above the index, then 0, 1, 2...
static bool is_numbered_header(const Rows *r) {
  CellNumber number;
  for (size_t i = 1; i < r->cells.count; i++)
    if (!cell_number(r->cells.items[i].start, r->cells.items[i].length, '.', &number) ||
        number.real != (double)i - 1)
      return false;
  Rows next = {r->cx, r->source, r->separator, .at = r->at};
  return !r->cells.items[0].length && next_row(&next) && next.cells.items[0].length;
}

typedef struct {
  size_t width; // 0 if there is none
  bool starts_empty;
} Header;

// Moves to the first row of data, and gives the last heading. A title may hold numbers if it is the first
// row, or if a row of labels follows it.
static Header skip_headings(Rows *r) {
  Rows data = *r;
  Header header = {0};
  while (next_row(r)) {
    Census census = census_of(r);
    bool is_heading = !census.others || is_numbered_header(r);
    if (!is_heading && !census.labels) break;
    if (!is_heading || (header.width == 1 && r->cells.count == 1 && ends_in_number(r->cells.items[0])))
      continue;
    data = *r;
    header = (Header){r->cells.count, !r->cells.items[0].length};
  }
  data.cells = r->cells;
  *r = data;
  return header;
}

typedef struct {
  size_t rows, first_column, end_column;
  char point;
  uint32_t first_gap;          // the first line among the rows that is none, or 0
  bool is_signed, is_unsigned; // whether int64 and uint64 hold every cell
  bool has_index;              // the first column counts the rows from 0
} Survey;

// A cell that can be read with only one decimal mark decides it for the file.
static void survey_cell(const Rows *r, Cell cell, Survey *survey, Rows *unsure_row, Cell *unsure) {
  CellNumber with_point, with_comma;
  bool takes_point = cell_number(cell.start, cell.length, '.', &with_point);
  bool has_mark = memchr(cell.start, '.', cell.length) || memchr(cell.start, ',', cell.length);
  bool takes_comma = has_mark ? cell_number(cell.start, cell.length, ',', &with_comma) : takes_point;
  if (!takes_point && !takes_comma)
    fail_cell(r, cell, cell.length ? "is not a number" : "is an empty cell; write nan for a missing value");
  if (takes_point != takes_comma) {
    if (survey->point && survey->point != (takes_point ? '.' : ','))
      fail_cell(r, cell,
                takes_point ? "has a decimal point, but earlier cells have decimal commas"
                            : "has a decimal comma, but earlier cells have decimal points");
    survey->point = takes_point ? '.' : ',';
  } else if (has_mark && !unsure->start && (r->separator == ';' || memchr(cell.start, ',', cell.length))) {
    *unsure_row = *r;
    *unsure = cell;
  }
  bool is_integer = !has_mark && with_point.is_integer;
  survey->is_signed &= is_integer && with_point.integer >= INT64_MIN && with_point.integer <= INT64_MAX;
  survey->is_unsigned &= is_integer && with_point.integer >= 0 && with_point.integer <= UINT64_MAX;
}

static Survey survey_rows(Rows r) {
  Survey survey = {.is_signed = true, .is_unsigned = true, .has_index = true};
  Rows unsure_row = {0};
  Cell unsure = {0};
  for (uint32_t line = 0; next_row(&r); survey.rows++, line = r.line) {
    if (line && r.row_line > line + 1 && !survey.first_gap) survey.first_gap = line + 1;
    size_t first = 0;
    while (!r.cells.items[first].length) first++;
    if (!survey.rows) survey.first_column = first;
    if (!survey.rows) survey.end_column = r.cells.count;
    for (size_t i = first < survey.first_column ? first : survey.first_column; i < r.cells.count; i++)
      survey_cell(&r, r.cells.items[i], &survey, &unsure_row, &unsure);
    if (first != survey.first_column || r.cells.count != survey.end_column)
      fail(r.cx, (Loc){r.source, r.row_line, 1}, "this row has %zu numbers, but the first has %zu%s",
           r.cells.count - first, survey.end_column - survey.first_column,
           r.separator == ',' ? DECIMAL_COMMA_ADVICE : "");
    CellNumber index;
    survey.has_index &= cell_number(r.cells.items->start, r.cells.items->length, '.', &index) &&
                        index.is_integer && index.integer == survey.rows;
  }
  if (!survey.point && unsure.start)
    fail_cell(&unsure_row, unsure,
              "may be a fraction or thousands; write it without the mark, or with a fourth decimal");
  if (!survey.point) survey.point = '.';
  return survey;
}

static Tensor read_numbers(Rows r, Survey survey) {
  Shape shape = SHAPE((int64_t)survey.rows, (int64_t)(survey.end_column - survey.first_column));
  Tensor t = {survey.is_signed     ? DT_INT64
              : survey.is_unsigned ? DT_UINT64
                                   : DT_FLOAT64,
              shape_copy(r.cx, shape), NULL};
  union {
    uint64_t integer;
    double real;
  } *next = allocate_pages(r.cx, tensor_bytes(t));
  t.data = next;
  while (next_row(&r))
    for (size_t i = survey.first_column; i < survey.end_column; i++, next++) {
      CellNumber number;
      cell_number(r.cells.items[i].start, r.cells.items[i].length, survey.point, &number);
      if (t.dtype == DT_FLOAT64)
        next->real = number.real;
      else
        next->integer = (uint64_t)number.integer;
    }
  return t;
}

static void note_heading(const Rows *r, Header header, Survey survey, bool drops_index) {
  const char *remark = drops_index ? ", and the index column" : "";
  if (header.width > survey.end_column && r->separator != ' ')
    remark = ", and the columns under it that are empty";
  if (header.width == 1 && survey.end_column == 2 && survey.is_signed && r->separator == ',')
    remark = ", which has one name for two columns" DECIMAL_COMMA_ADVICE;
  console_note(r->cx, "'%s': skipped the heading that ends on line %u%s", r->source->path, r->line, remark);
}

Tensor delimited_read(Context *cx, const Source *source) {
  bool names_separator = !strncmp(source->text, "sep=", 4) && source->text[4] && source->text[5] == '\n';
  Rows r = {cx, source, find_separator(source->text), .at = source->text};
  if (names_separator) r = (Rows){cx, source, source->text[4], .at = source->text + 6, .line = 1};
  Header header = skip_headings(&r);
  Survey survey = survey_rows(r);
  if (!survey.rows) fail(cx, (Loc){.source = source}, "the file has no row of numbers");
  bool drops_index = header.starts_empty && survey.first_column == 0 && survey.end_column > 1;
  if (drops_index && !survey.has_index)
    fail(cx, (Loc){source, r.row_line, 1},
         "the first column has no name, as an index has none; name it, or leave it out");
  survey.first_column += drops_index;
  if (header.width) note_heading(&r, header, survey, drops_index);
  if (survey.first_gap && survey.end_column == survey.first_column + 1)
    console_note(cx, "'%s': skipped line %u, which is blank; write nan if a value is missing", source->path,
                 survey.first_gap);
  return read_numbers(r, survey);
}
