// The quick ways to read and write numbers give what the C library does.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/number_text.h"
#include "run/plain_request.h"
#include "support/test.h"

static uint64_t next_bits(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return *state ^ *state >> 32;
}

static void assert_shortest(DType dtype, double value) {
  if (!isfinite(value) || value == trunc(value) || fabs(frexp(value, &(int){0})) == 0.5) return;
  char wanted[320];
  int precision = 1;
  do snprintf(wanted, sizeof wanted, "%.*g", precision++, value);
  while (scalar_to_double(dtype, scalar_from_double(dtype, strtod(wanted, NULL))) != value);
  Digits got = float_digits(dtype, value);
  assert_string_equal(got.text, wanted);
}

TEST(a_float_is_written_in_its_fewest_digits) {
  uint64_t state = 1;
  for (uint32_t bits = 0; bits < 1 << 16; bits++) {
    Scalar half = scalar_load(DT_FLOAT16, &(uint16_t){(uint16_t)bits}),
           brain = scalar_load(DT_BFLOAT16, &(uint16_t){(uint16_t)bits});
    assert_shortest(DT_FLOAT16, scalar_to_double(DT_FLOAT16, half));
    assert_shortest(DT_BFLOAT16, scalar_to_double(DT_BFLOAT16, brain));
    assert_shortest(DT_FLOAT32, (float)ldexp((double)(int32_t)next_bits(&state), -10 - (int)(bits % 80)));
    assert_shortest(DT_FLOAT32, (float)((bits % 1001) * pow(10, -(double)(bits % 13))));
    assert_shortest(DT_FLOAT64, ldexp((double)(int64_t)next_bits(&state), -11 - (int)(bits % 100)));
    assert_shortest(DT_FLOAT64, (bits % 1001) * pow(10, -(double)(bits % 13)));
  }
}

TEST(a_power_of_two_reads_back) {
  static const DType types[] = {DT_FLOAT16, DT_BFLOAT16, DT_FLOAT32, DT_FLOAT64};
  for (size_t i = 0; i < COUNT_OF(types); i++)
    for (int power = types[i] == DT_FLOAT16 ? -24 : -120; power < 15; power++) {
      double read = strtod(float_digits(types[i], ldexp(1, power)).text, NULL);
      assert_true(scalar_to_double(types[i], scalar_from_double(types[i], read)) == ldexp(1, power));
    }
}

TEST(an_integer_is_written_as_printf_does) {
  uint64_t state = 3;
  for (int i = 0; i < 6400; i++) {
    int64_t value = i % 7 ? (int64_t)next_bits(&state) >> i % 64 : (int64_t)pow(10, i % 19) - i % 2;
    assert_string_equal(scalar_digits(DT_INT64, (Scalar){.i64 = value}).text,
                        format_string(cx, "%lld", (long long)value));
  }
  assert_string_equal(scalar_digits(DT_INT64, (Scalar){.i64 = INT64_MIN}).text, "-9223372036854775808");
  assert_string_equal(scalar_digits(DT_UINT64, (Scalar){.u64 = UINT64_MAX}).text, "18446744073709551615");
}

static bool parses(Context *cx, const char *text, GivenList *list) {
  return plain_request_parse(cx, text, strlen(text), list);
}

TEST(a_request_has_the_numbers_that_strtod_reads) {
  uint64_t state = 2;
  for (int i = 0; i < 100000; i++) {
    double value = ldexp((double)(int64_t)next_bits(&state), i % 200 - 160);
    const char *word = format_string(cx, i % 2 ? "%.*e" : "%.*f", 1 + i % 21, value);
    GivenList list = {0};
    assert_true(parses(cx, format_string(cx, "{\"x\": %s}\n", word), &list));
    double wanted = strtod(word, NULL);
    assert_memory_equal(list.items[0].file.tensors.items[0].tensor.data, &wanted, sizeof wanted);
  }
}

TEST(anything_unusual_is_left_to_the_json_reader) {
  static const char *const texts[] = {"{\"x\": [1, [2]]}",
                                      "{\"x\": [[1], 2]}",
                                      "{\"x\": [[1], [2, 3]]}",
                                      "{\"x\": []}",
                                      "{\"x\": 01}",
                                      "{\"x\": 1.}",
                                      "{\"x\": 1e}",
                                      "{\"x\": 1e999}",
                                      "{\"x\": - 1}",
                                      "{\"x\": [1 2]}",
                                      "{\"x\": 1} 2",
                                      "{\"x\": 1",
                                      "{\"\\u0078\": 1}",
                                      "{\"x\": true}",
                                      "{\"x\": 9007199254740993}",
                                      "{}"};
  for (size_t i = 0; i < COUNT_OF(texts); i++)
    if (parses(cx, texts[i], &(GivenList){0})) fail_msg("%s was taken", texts[i]);
}
