// Products that take dot products of bfloat16 or int8 where there are some, as expressions for `check`.
#pragma once

#include "cpu_expressions.h"

typedef void CheckExpression(Context *cx, const char *expression);

// Every order of the operands, with rows and depths that end within a tile and within a word.
static inline void check_layouts(Context *cx, const char *operand, CheckExpression *check_one) {
  static const int sizes[][3] = {{7, 53, 150}, {101, 67, 9}, {33, 64, 80}, {17, 1100, 20}, {50, 128, 33}};
  for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
    const int *size = sizes[i / 4];
    const char *sides[2];
    for (int side = 0; side < 2; side++) {
      int is_turned = (int)i >> side & 1;
      sides[side] = TEXT("%s(%d, %d)%s", operand, size[side + is_turned], size[side + !is_turned],
                         is_turned ? ".T" : "");
    }
    check_one(cx, TEXT("(lambda bf16, int8: %s @ %s)(lambda *s: x(s, 'bfloat16'), "
                       "lambda *s: x(s, 'int8', -128, 128).astype(mx.float32))",
                       sides[0], sides[1]));
  }
}

static inline void check_int8_products(Context *cx, CheckExpression *check_one) {
  check_layouts(cx, "int8", check_one);
  check_one(cx, "(x([3, 20, 130], 'int8', -128, -126).astype(mx.float16).astype(mx.float32) @ "
                "x([130, 40], 'int8', -128, 128).astype(mx.float32)).astype(mx.int32) + 1");
}

static inline void check_bfloat16_products(Context *cx, CheckExpression *check_one) {
  static const char *const expressions[] = {
      "nn.relu(x([3, 40, 32], 'bfloat16') @ x([3, 32, 48], 'bfloat16') + x([48], 'bfloat16'))",
      "x([40, 97], 'bfloat16')[:, 1:] @ x([30, 99], 'bfloat16')[::-1, 3:].T",
      "x([40, 64], 'bfloat16').astype(mx.float32) @ x([64, 48], 'bfloat16').astype(mx.float32)",
      "(lambda h: (h @ x([70, 96], 'bfloat16').T) * (h @ x([70, 96], 'bfloat16').T))(x([50, 96], 'bfloat16'))",
      "(x([70, 32], 'bfloat16') @ x([32, 600], 'bfloat16')).max(1)",
      "(x([600, 32], 'bfloat16') @ x([32, 70], 'bfloat16')).max(0)",
      "x([12, 4001], 'bfloat16') @ x([21, 4001], 'bfloat16').T",
      "x([100, 70], 'bfloat16') @ mx.from_fp8(x([70, 45], 'uint8', 0, 127), mx.bfloat16)",
      "mx.from_fp8(x([100, 70], 'uint8', 0, 127), mx.bfloat16) @ x([45, 70]).astype(mx.bfloat16).T",
      "mx.quantized_matmul(x([100, 128], 'bfloat16'), x([40, 16], 'uint32', 0, 1 << 32), "
      "x([40, 2], 'bfloat16'), x([40, 2], 'bfloat16'))",
      "mx.quantized_matmul(x([100, 40], 'bfloat16'), x([40, 16], 'uint32', 0, 1 << 32), "
      "x([40, 2], 'bfloat16'), x([40, 2], 'bfloat16'), transpose=False)",
      "mx.segmented_mm(x([19, 300], 'bfloat16'), x([300, 32], 'bfloat16'), "
      "mx.array([[0, 7], [7, 7], [5, 300]], mx.uint32))",
      "mx.conv2d(x([2, 9, 9, 3], 'bfloat16'), x([20, 3, 3, 3], 'bfloat16'), padding=1)",
      "mx.conv2d(x([1, 7, 7, 64], 'bfloat16'), x([40, 3, 3, 32], 'bfloat16'), padding=1, groups=2)",
  };
  check_layouts(cx, "bf16", check_one);
  for (size_t i = 0; i < COUNT_OF(expressions); i++) check_one(cx, expressions[i]);
}

static inline void check_bfloat16_attention(Context *cx, CheckExpression *check_one) {
  static const struct {
    int tokens, keys, size, value_size;
    const char *options;
  } cases[] = {{16, 101, 16, 24, "mask='causal'"},
               {37, 200, 64, 33, "mask=x([37, 200], 'bfloat16'), softcap=3.0"},
               {8, 1000, 37, 7, "mask='causal', window=300"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    check_one(cx, TEXT("ext.attention(x([1, 2, %1$d, %3$d], 'bfloat16'), x([1, 1, %2$d, %3$d], 'bfloat16'), "
                       "x([1, 1, %2$d, %4$d], 'bfloat16'), scale=0.03, %5$s)",
                       cases[i].tokens, cases[i].keys, cases[i].size, cases[i].value_size, cases[i].options));
}
