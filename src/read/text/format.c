// Values as text: repr, str, and the format specification of f-strings.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/number_text.h"
#include "io/unicode.h"
#include "read/text/classes.h"

#define MAX_FORMAT_WIDTH 1000
#define FLOAT_STEPS 200 // what printing one costs

// [[fill]align][sign][#][0][width][grouping][.precision][type]
typedef struct {
  const char *fill; // one character
  char align, sign, grouping, type;
  bool alternate;
  int width, precision; // the precision is -1 if absent
} Specification;

static void append_magnitude(Text *text, __int128 integer, int base, int least_digits) {
  char digits[128], *at = digits + sizeof digits;
  unsigned __int128 rest = integer < 0 ? -(unsigned __int128)integer : (unsigned __int128)integer;
  do *--at = "0123456789abcdef"[rest % base];
  while (rest /= base);
  int64_t count = digits + sizeof digits - at;
  for (; least_digits > count; least_digits--) text_append(text, "0");
  text_append_bytes(text, at, count);
}

// `point` writes 1 as 1.0.
static void append_real(Interpreter *in, Text *text, double real, bool point) {
  spend(in, FLOAT_STEPS);
  Digits digits = float_digits(DT_FLOAT64, real);
  size_t size = strlen(digits.text);
  text_append_bytes(text, digits.text, !point && !strcmp(digits.text + size - 2, ".0") ? size - 2 : size);
}

static void append_complex(Interpreter *in, Text *text, double re, double im) {
  bool has_real = re != 0 || signbit(re);
  if (has_real) {
    text_append(text, "(");
    append_real(in, text, re, false);
    if (!signbit(im) || isnan(im)) text_append(text, "+");
  }
  append_real(in, text, im, false);
  text_append(text, has_real ? "j)" : "j");
}

static void append_quoted(Text *text, const char *string) {
  char quote = strchr(string, '\'') && !strchr(string, '"') ? '"' : '\'';
  text_append_bytes(text, &quote, 1);
  for (const char *c = string; *c; c++) {
    if (*c == quote || *c == '\\')
      text_printf(text, "\\%c", *c);
    else if (*c == '\n' || *c == '\t' || *c == '\r')
      text_append(text, *c == '\n' ? "\\n" : *c == '\t' ? "\\t" : "\\r");
    else if (iscntrl((unsigned char)*c))
      text_printf(text, "\\x%02x", *c);
    else
      text_append_bytes(text, c, 1);
  }
  text_append_bytes(text, &quote, 1);
}

void append_repr(Interpreter *in, Text *text, Value v) {
  descend(in);
  spend(in, 8);
  switch (v.kind) {
  case VALUE_NONE: text_append(text, "None"); break;
  case VALUE_ELLIPSIS: text_append(text, "Ellipsis"); break;
  case VALUE_BOOL: text_append(text, v.integer ? "True" : "False"); break;
  case VALUE_INT:
    if (v.integer < 0) text_append(text, "-");
    append_magnitude(text, v.integer, 10, 1);
    break;
  case VALUE_FLOAT: append_real(in, text, v.real, true); break;
  case VALUE_COMPLEX: append_complex(in, text, v.pair.re, v.pair.im); break;
  case VALUE_STRING:
    spend(in, strlen(v.string));
    append_quoted(text, v.string);
    break;
  case VALUE_DTYPE: text_printf(text, "mlx.core.%s", dtype_name(v.dtype)); break;
  case VALUE_ARRAY: text_printf(text, "array(%s)", node_type_text(in->g, v.array->node)); break;
  default:
    if (type_of(v)->append_repr)
      type_of(v)->append_repr(in, text, v);
    else
      text_printf(text, "<%s>", v.object->type_name);
  }
  ascend(in);
}

const char *value_repr(Interpreter *in, Value v) {
  Text text = {.cx = in->cx};
  append_repr(in, &text, v);
  return text_string(&text);
}

const char *value_str(Interpreter *in, Value v) {
  Value text;
  if (call_special(in, v, "__str__", (Arguments){0}, &text))
    return string_from(in, text, "the result of __str__");
  if (unwrapped(v).kind == VALUE_STRING) return unwrapped(v).string;
  return value_repr(in, v);
}

static char take_one_of(const char **at, const char *choices) {
  return **at && strchr(choices, **at) ? *(*at)++ : 0;
}

static int take_count(Interpreter *in, const char **at) {
  int count = 0;
  for (char digit; (digit = take_one_of(at, "0123456789"));)
    if ((count = 10 * count + digit - '0') > MAX_FORMAT_WIDTH)
      fail_here(in, "a format's width and precision cannot pass %d", MAX_FORMAT_WIDTH);
  return count;
}

static Specification parse_specification(Interpreter *in, const char *source, bool is_number) {
  Specification spec = {.precision = -1};
  const char *at = source, *second = utf8_skip(source, 1);
  if ((spec.align = take_one_of(&second, "<>=^"))) {
    spec.fill = source;
    at = second;
  } else {
    spec.align = take_one_of(&at, "<>=^");
  }
  spec.sign = take_one_of(&at, "+- ");
  spec.alternate = take_one_of(&at, "#");
  bool zeros = take_one_of(&at, "0");
  if (!spec.fill) spec.fill = zeros ? "0" : " ";
  if (!spec.align) spec.align = !is_number ? '<' : zeros ? '=' : '>';
  spec.width = take_count(in, &at);
  spec.grouping = take_one_of(&at, ",_");
  if (take_one_of(&at, ".")) spec.precision = take_count(in, &at);
  spec.type = take_one_of(&at, is_number ? "bdoxXeEfFgG%" : "s");
  if (*at) fail_here(in, "'%s' is no format for %s", source, is_number ? "a number" : "a string");
  return spec;
}

static void append_fill(Text *text, const Specification *spec, int64_t count) {
  for (; count > 0; count--) text_append_bytes(text, spec->fill, utf8_width(spec->fill));
}

static void append_aligned(Text *text, const Specification *spec, const char *prefix, const char *body,
                           size_t size) {
  int64_t spare = spec->width - (int64_t)(strlen(prefix) + utf8_count(body, size));
  int64_t before = spec->align == '<' ? 0 : spec->align == '^' ? spare / 2 : spare;
  if (spec->align != '=') append_fill(text, spec, before);
  text_append(text, prefix);
  if (spec->align == '=') append_fill(text, spec, before);
  text_append_bytes(text, body, size);
  append_fill(text, spec, spare - before);
}

// As %g, but a fixed form always has a digit after the point.
static void append_significant(Interpreter *in, Text *digits, double real, int precision) {
  const char *scientific = format_string(in->cx, "%.*e", precision - 1, real);
  const char *exponent = strchr(scientific, 'e'), *end = exponent;
  if (strtol(exponent + 1, NULL, 10) < precision - 1) {
    text_printf(digits, "%.*g", precision, real);
    if (!strpbrk(digits->bytes, ".e")) text_append(digits, ".0");
    return;
  }
  while (end > scientific + 1 && (end[-1] == '0' || end[-1] == '.')) end--;
  text_printf(digits, "%.*s%s", (int)(end - scientific), scientific, exponent);
}

static void append_real_digits(Interpreter *in, Text *digits, const Specification *spec, double real) {
  int precision = spec->precision < 0 ? 6 : spec->precision;
  spend(in, FLOAT_STEPS + precision);
  switch (tolower(spec->type)) {
  case 'e': text_printf(digits, spec->alternate ? "%#.*e" : "%.*e", precision, real); return;
  case 'f': text_printf(digits, spec->alternate ? "%#.*f" : "%.*f", precision, real); return;
  case '%': text_printf(digits, spec->alternate ? "%#.*f%%" : "%.*f%%", precision, 100 * real); return;
  case 'g': text_printf(digits, spec->alternate ? "%#.*g" : "%.*g", precision, real); return;
  default:
    if (spec->alternate) fail_here(in, "'#' in the format of a float needs one of the types e, f, g and %%");
    if (spec->precision < 0 || !isfinite(real))
      append_real(in, digits, real, true);
    else
      append_significant(in, digits, real, precision ? precision : 1);
  }
}

// With zeros in front, up to `width` characters.
static const char *grouped(Interpreter *in, const char *digits, char separator, int base, int64_t width) {
  Text text = {.cx = in->cx};
  int64_t whole = (int64_t)strspn(digits, base == 16 ? "0123456789abcdefABCDEF" : "0123456789");
  int64_t group = base == 10 ? 3 : 4, room = width - (int64_t)strlen(digits + whole), count = whole;
  while (whole && count + (count - 1) / group < room) count++;
  for (int64_t left = count; left > 0; left--) {
    if (left < count && left % group == 0) text_append_bytes(&text, &separator, 1);
    text_append_bytes(&text, left > whole ? "0" : &digits[whole - left], 1);
  }
  text_append(&text, digits + whole);
  return text_string(&text);
}

static void append_number(Interpreter *in, Text *text, const Specification *spec, Value v) {
  Text digits = {.cx = in->cx}, prefix = {.cx = in->cx};
  bool as_integer = spec->type ? strchr("bdoxX", spec->type) != NULL : is_integer(v);
  int base = spec->type == 'b' ? 2 : spec->type == 'o' ? 8 : tolower(spec->type) == 'x' ? 16 : 10;
  double real = real_from(in, v, "the value");
  if (as_integer)
    append_magnitude(&digits, integer_from(in, v, "the value of this format"), base,
                     spec->type ? spec->precision : 1);
  else
    append_real_digits(in, &digits, spec, fabs(real));
  for (size_t i = 0; isupper(spec->type) && i < digits.length; i++)
    digits.bytes[i] = (char)toupper(digits.bytes[i]);
  if (signbit(real) && !isnan(real))
    text_append(&prefix, "-");
  else if (spec->sign && spec->sign != '-')
    text_append_bytes(&prefix, &spec->sign, 1);
  if (spec->alternate && base != 10) text_printf(&prefix, "0%c", spec->type);
  int64_t with_zeros = spec->align == '=' && *spec->fill == '0' ? spec->width - (int64_t)prefix.length : 0;
  const char *body = spec->grouping ? grouped(in, text_string(&digits), spec->grouping, base, with_zeros)
                                    : text_string(&digits);
  append_aligned(text, spec, text_string(&prefix), body, strlen(body));
}

void append_formatted(Interpreter *in, Text *text, Value v, char conversion, const char *specification) {
  if (conversion) v = string_value(conversion == 's' ? value_str(in, v) : value_repr(in, v));
  if (call_special(in, v, "__format__", POSITIONAL(string_value(specification)), &v)) specification = "";
  if (!*specification) {
    if (v.kind == VALUE_STRING || v.kind == VALUE_OBJECT)
      text_append(text, value_str(in, v));
    else
      append_repr(in, text, v);
    return;
  }
  v = unwrapped(v);
  Specification spec = parse_specification(in, specification, is_real(v));
  spend(in, spec.width);
  if (is_real(v)) {
    append_number(in, text, &spec, v);
    return;
  }
  const char *string = string_from(in, v, "a value with a format, if it is no real number,");
  append_aligned(text, &spec, "", string,
                 spec.precision < 0 ? strlen(string) : (size_t)(utf8_skip(string, spec.precision) - string));
}
