#include "run/plain_request.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_DIGITS = 19, MOST_INTEGER_DIGITS = 15, MOST_EXACT_POWER = 22 };

typedef struct {
  const char *at;
  double *numbers; // which hold every integer of the digits allowed
  size_t count;
  bool has_fraction;
  int rank; // -1 until the first number
  int64_t dims[MAX_RANK];
} Scanner;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static void skip_blanks(Scanner *s) {
  while (*s->at == ' ' || *s->at == '\t' || *s->at == '\r' || *s->at == '\n') s->at++;
}

static bool take(Scanner *s, char c) {
  skip_blanks(s);
  return *s->at == c && s->at++;
}

static int take_digits(Scanner *s, uint64_t *value, int *significant) {
  const char *start = s->at, *at = start;
  uint64_t digits = *value;
  while (!*significant && *at == '0') at++;
  const char *first_significant = at;
  for (; is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
  *value = digits;
  *significant += (int)(at - first_significant);
  s->at = at;
  return (int)(at - start);
}

// One rounding in extended precision decides the double, unless it lands next to a tie.
static double decimal_value(const char *word, uint64_t digits, int significant, int exponent) {
  static const double powers[MOST_EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                      1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                      1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (significant > MOST_DIGITS || abs(exponent) > MOST_EXACT_POWER) return strtod(word, NULL);
  long double wide =
      exponent < 0 ? (long double)digits / powers[-exponent] : (long double)digits * powers[exponent];
  double low = (double)(wide * (1 - 2 * LDBL_EPSILON)), high = (double)(wide * (1 + 2 * LDBL_EPSILON));
  return low == high ? low : strtod(word, NULL);
}

static bool take_number(Scanner *s) {
  skip_blanks(s);
  bool is_negative = *s->at == '-';
  const char *word = s->at += is_negative;
  uint64_t digits = 0, power = 0;
  int significant = 0, whole = take_digits(s, &digits, &significant), exponent = 0;
  if (!whole || (whole > 1 && *word == '0')) return false;
  if (*s->at == '.' && (s->at++, !(exponent = -take_digits(s, &digits, &significant)))) return false;
  if (*s->at == 'e' || *s->at == 'E') {
    int sign = *++s->at == '-' ? -1 : 1, length = 0;
    s->at += *s->at == '-' || *s->at == '+';
    if (!take_digits(s, &power, &length) || length > 3) return false;
    exponent += sign * (int)power;
  }
  bool is_integer = s->at == word + whole;
  double value = is_integer ? (double)digits : decimal_value(word, digits, significant, exponent);
  s->has_fraction |= !is_integer;
  s->numbers[s->count++] = is_negative && (digits || !is_integer) ? -value : value;
  return is_integer ? whole <= MOST_INTEGER_DIGITS : isfinite(value);
}

static bool take_nested(Scanner *s, int depth) {
  if (!take(s, '[')) {
    if (s->rank < 0) s->rank = depth;
    return depth == s->rank && take_number(s);
  }
  if (depth == MAX_RANK) return false;
  int64_t count = 0;
  do
    if (count++, !take_nested(s, depth + 1)) return false;
  while (take(s, ','));
  if (!s->dims[depth]) s->dims[depth] = count;
  return count == s->dims[depth] && take(s, ']');
}

static const char *take_name(Context *cx, Scanner *s) {
  if (!take(s, '"')) return NULL;
  const char *start = s->at;
  while ((uint8_t)*s->at >= ' ' && *s->at != '"' && *s->at != '\\') s->at++;
  const char *name = copy_string(cx, start, (size_t)(s->at - start));
  return *s->at == '"' && s->at++ && take(s, ':') ? name : NULL;
}

static Tensor scanned_array(Context *cx, const Scanner *s) {
  Tensor t = {DT_FLOAT64, shape_copy(cx, (Shape){s->rank, s->dims}), s->numbers};
  if (s->has_fraction) return t;
  int64_t *integers = NEW_ARRAY(cx, int64_t, s->count);
  for (size_t i = 0; i < s->count; i++) integers[i] = (int64_t)s->numbers[i];
  return (Tensor){DT_INT64, t.shape, integers};
}

bool plain_request_parse(Context *cx, const char *text, size_t size, GivenList *list) {
  size_t commas = 0;
  for (const char *at = text; (at = strchr(at, ',')); at++) commas++;
  Scanner s = {.at = text, .numbers = NEW_ARRAY(cx, double, commas + 1)};
  if (!take(&s, '{')) return false;
  do {
    s = (Scanner){.at = s.at, .numbers = s.numbers + s.count, .rank = -1};
    Given given = {.name = take_name(cx, &s), .is_table = true, .is_fleeting = true};
    if (!given.name || !take_nested(&s, 0)) return false;
    PUSH(cx, &given.file.tensors, (NamedTensor){.name = given.name, .tensor = scanned_array(cx, &s)});
    PUSH(cx, list, given);
  } while (take(&s, ','));
  if (!take(&s, '}')) return false;
  skip_blanks(&s);
  return s.at == text + size;
}
