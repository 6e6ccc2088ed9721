#include "io/cell_numbers.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHARACTERS = 1200, MOST_EXACT_DIGITS = 30 };

typedef struct {
  const char *at, *end;
  char plain[MOST_CHARACTERS + 1]; // as strtod reads it
  size_t length;
} Scanner;

static bool take(Scanner *s, const char *text) {
  size_t length = strlen(text);
  if ((size_t)(s->end - s->at) < length || strncasecmp(s->at, text, length) != 0) return false;
  s->at += length;
  return true;
}

static bool is_word(const Scanner *s, const char *word) {
  return (size_t)(s->end - s->at) == strlen(word) && !strncasecmp(s->at, word, strlen(word));
}

static size_t take_digits(Scanner *s) {
  const char *start = s->at;
  while (s->at < s->end && isdigit((unsigned char)*s->at)) s->plain[s->length++] = *s->at++;
  return (size_t)(s->at - start);
}

static bool take_sign(Scanner *s) {
  bool is_negative = take(s, "-") || take(s, "\u2212");
  if (is_negative) s->plain[s->length++] = '-';
  if (!is_negative) take(s, "+");
  return is_negative;
}

// False if the groups are not thousands.
static bool take_groups(Scanner *s, size_t first_digits, char point) {
  const char *const marks[] = {point == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
  for (size_t i = 0; s->at < s->end && i < sizeof marks / sizeof *marks; i++) {
    if (!take(s, marks[i])) continue;
    if (!first_digits || first_digits > 3 || s->plain[s->length - first_digits] == '0') return false;
    do
      if (take_digits(s) != 3) return false;
    while (take(s, marks[i]));
    break;
  }
  return true;
}

static bool read_word(Scanner *s, bool is_negative, CellNumber *number) {
  bool is_true = is_word(s, "true"), is_infinite = is_word(s, "inf") || is_word(s, "infinity");
  if (is_infinite || is_word(s, "nan")) {
    *number = (CellNumber){.real = !is_infinite ? NAN : is_negative ? -INFINITY : INFINITY};
    return true;
  }
  *number = (CellNumber){true, is_true, is_true};
  return !is_negative && (is_true || is_word(s, "false"));
}

bool cell_number(const char *cell, size_t length, char point, CellNumber *number) {
  if (!length || length > MOST_CHARACTERS) return false;
  Scanner scanner, *s = &scanner;
  s->at = cell;
  s->end = cell + length;
  s->length = 0;
  bool is_negative = take_sign(s);
  if (s->at < s->end && isalpha((unsigned char)*s->at)) return read_word(s, is_negative, number);
  size_t digits = take_digits(s);
  if (s->at < s->end && *s->at != point && !take_groups(s, digits, point)) return false;
  size_t whole_length = s->length;
  if (s->at < s->end && *s->at == point) {
    s->at++;
    s->plain[s->length++] = '.';
    digits += take_digits(s);
  }
  if (digits && take(s, "e")) {
    s->plain[s->length++] = 'e';
    take_sign(s);
    if (!take_digits(s)) return false;
  }
  if (!digits || s->at < s->end) return false;
  s->plain[s->length] = 0;
  *number =
      (CellNumber){s->length == whole_length && whole_length <= MOST_EXACT_DIGITS, 0, strtod(s->plain, NULL)};
  for (size_t i = is_negative; number->is_integer && i < whole_length; i++)
    number->integer = 10 * number->integer + (is_negative ? '0' - s->plain[i] : s->plain[i] - '0');
  return isfinite(number->real);
}
