#include "run/plain_request.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_DIGITS = 19, MOST_INTEGER_DIGITS = 15 };

typedef struct {
  const char *at, *end;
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

// Appends the next eight characters to `digits`, if they are all digits.
static bool take_eight_digits(const char *at, const char *end, uint64_t *digits) {
  uint64_t word;
  if (end - at < (ptrdiff_t)sizeof word) return false;
  memcpy(&word, at, sizeof word);
  word -= 0x3030303030303030;
  if ((word | (word + 0x7676767676767676)) & 0x8080808080808080) return false;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  *digits = *digits * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
  return true;
}

static inline int take_digits(Scanner *s, uint64_t *value, int *significant) {
  const char *start = s->at, *at = start;
  uint64_t digits = *value;
  while (!*significant && *at == '0') at++;
  const char *first_significant = at;
  while (take_eight_digits(at, s->end, &digits)) at += 8;
  for (; is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
  *value = digits;
  *significant += (int)(at - first_significant);
  s->at = at;
  return (int)(at - start);
}

// Eisel and Lemire's method: a product with the power's first 64 bits is at most 2 too low in its own, which
// decides the double unless it lands next to a tie.
static double decimal_value(const char *word, uint64_t digits, int significant, int exponent) {
  static const uint64_t negative_powers_of_ten[] = {
      0x8000000000000000, 0xcccccccccccccccc, 0xa3d70a3d70a3d70a, 0x83126e978d4fdf3b, 0xd1b71758e219652b,
      0xa7c5ac471b478423, 0x8637bd05af6c69b5, 0xd6bf94d5e57a42bc, 0xabcc77118461cefc, 0x89705f4136b4a597,
      0xdbe6fecebdedd5be, 0xafebff0bcb24aafe, 0x8cbccc096f5088cb, 0xe12e13424bb40e13, 0xb424dc35095cd80f,
      0x901d7cf73ab0acd9, 0xe69594bec44de15b, 0xb877aa3236a4b449, 0x9392ee8e921d5d07, 0xec1e4a7db69561a5,
      0xbce5086492111aea, 0x971da05074da7bee, 0xf1c90080baf72cb1, 0xc16d9a0095928a27, 0x9abe14cd44753b52,
      0xf79687aed3eec551, 0xc612062576589dda, 0x9e74d1b791e07e48};
  if (!significant) return 0;
  if (significant > MOST_DIGITS || exponent > 0 || -exponent >= (int)COUNT_OF(negative_powers_of_ten))
    return strtod(word, NULL);
  int lead = __builtin_clzll(digits);
  int64_t product = (int64_t)((unsigned __int128)(digits << lead) * negative_powers_of_ten[-exponent] >> 66);
  if ((double)(product - 1) != (double)(product + 2)) return strtod(word, NULL);
  uint64_t scale_bits = (uint64_t)(DBL_MAX_EXP + 2 - lead + (exponent * 217706 >> 16))
                        << (DBL_MANT_DIG - 1); // log2(10)
  double scale;
  memcpy(&scale, &scale_bits, sizeof scale);
  return (double)product * scale;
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
  Scanner s = {text, text + size, .numbers = NEW_ARRAY(cx, double, size / 2)};
  if (!take(&s, '{')) return false;
  do {
    s = (Scanner){s.at, s.end, .numbers = s.numbers + s.count, .rank = -1};
    Given given = {.name = take_name(cx, &s), .is_table = true, .is_fleeting = true};
    if (!given.name || !take_nested(&s, 0)) return false;
    PUSH(cx, &given.file.tensors, (NamedTensor){.name = given.name, .tensor = scanned_array(cx, &s)});
    PUSH(cx, list, given);
  } while (take(&s, ','));
  if (!take(&s, '}')) return false;
  skip_blanks(&s);
  return s.at == s.end;
}
