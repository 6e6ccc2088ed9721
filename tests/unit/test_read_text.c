// The text format as it meets arrays, and its errors. tests/language has its agreement with Python.
#include "reading.h"

#define X "x = input('x', mx.float32, [2, 3], data=[1, 2, 3, 4, 5, 6])\n"

static Results run(Context *cx, const char *text) { return evaluate(cx, graph_from_text(cx, "%s", text)); }

TEST(assignment_changes_an_array_under_all_its_names) {
  Results r = run(cx, X "before, alias = +x, x\noutput('early', x)\nx[0] = 0\nx[:, ::2] *= 2\nx += 1\n"
                        "output('alias', alias)\noutput('before', before)");
  ASSERT_VALUES(r.outputs[0], 1, 2, 3, 4, 5, 6);
  ASSERT_VALUES(r.outputs[1], 1, 1, 1, 9, 6, 13);
  ASSERT_VALUES(r.outputs[2], 1, 2, 3, 4, 5, 6);
}

TEST(operators_are_ops_on_either_side) {
  Results r = run(cx, X "a, b = x\noutput('a', 10 - 2 ** a / 2)\noutput('b', ~(b > 4) | (5 < b))\n"
                        "output('c', abs(-a) @ b)\noutput('d', x.at[1, 0].add(3).T[0])\noutput('e', sum(x))");
  ASSERT_VALUES(r.outputs[0], 9, 8, 6);
  ASSERT_VALUES(r.outputs[1], 1, 0, 1);
  ASSERT_VALUES(r.outputs[2], 32);
  ASSERT_VALUES(r.outputs[3], 1, 7);
  ASSERT_VALUES(r.outputs[4], 5, 7, 9);
}

TEST(arrays_and_types_describe_themselves) {
  graph_from_text(cx, X "assert (x.shape, x.ndim, x.size, x.nbytes, len(x)) == ((2, 3), 2, 6, 24, 2)\n"
                        "assert x.dtype == mx.float32 != mx.float16 and mx.issubdtype(x.dtype, mx.floating)\n"
                        "assert isinstance(x, mx.array) and x is not None and x != None\n"
                        "assert (mx.finfo(mx.float16).max, mx.finfo(mx.bfloat16).eps) == (65504, 2 ** -7)\n"
                        "assert (mx.iinfo(mx.int8).min, mx.iinfo(mx.uint64).max) == (-128, 2 ** 64 - 1)");
}

TEST(top_level_arrays_are_variables_and_name_their_nodes) {
  Graph *g = graph_from_text(cx, X "def f(a):\n  inner = -a\n  return mx.exp(inner)\nn = 3\ny = f(x)");
  assert_int_equal(g->variables.count, 2);
  const Node *y = g->variables.items[1].node;
  assert_string_equal(y->name, "y");
  assert_string_equal(y->operands[0]->name, "inner");
  assert_true(y->at.line == 4 && y->operands[0]->at.line == 3);
}

TEST(gradients_have_the_form_of_their_arguments) {
  Results r = run(cx, "a, b = mx.array(2.0), mx.array(3.0)\n"
                      "def f(tree, other, *, scale):\n"
                      "  product = tree['w'][0] * tree.pop('w')[1] * other * scale * a\n"
                      "  return product, {'extra': product + 1}\n"
                      "run = mx.value_and_grad(f, argnums=(1, 0), argnames='scale')\n"
                      "(value, aux), ((tree, other), named) = run({'w': (a, b)}, a, scale=b)\n"
                      "output('y', [value, aux['extra'], *tree['w'], other, named['scale']])");
  ASSERT_VALUES(r.outputs[0], 72, 73, 36, 24, 36, 24);
}

TEST(gradients_nest_but_not_through_auxiliary_results) {
  Results r = run(cx, "a = mx.array(2.0)\noutput('second', mx.grad(mx.grad(lambda v: v ** 3))(a))\n"
                      "both = mx.value_and_grad(lambda v: (v, v * v))\n"
                      "output('aux', mx.grad(lambda v: both(v)[0][1])(a))\n"
                      "ys, (dv,) = mx.vjp(lambda v: (v * 5, v * v), [a], [mx.array(1), a])\n"
                      "output('vjp', [*ys, dv])");
  ASSERT_VALUES(r.outputs[0], 12);
  ASSERT_VALUES(r.outputs[1], 0);
  ASSERT_VALUES(r.outputs[2], 10, 4, 13);
}

static const char *param_as_set(Context *cx, const char *setting) {
  Reading r = {cx, text_bytes("param('p', None)"), .options = {&(Setting){"p", setting}, .setting_count = 1}};
  read_bytes(&r);
  return r.file.params.items[0].value;
}

TEST(a_setting_is_a_literal_or_else_a_string) {
  static const char *const cases[][2] = {
      {"32", "32"},       {"-1e-3", "-0.001"},          {"1_000", "1000"},        {"true", "True"},
      {"False", "False"}, {"[1, null]", "[1, None]"},   {"(1, 'a')", "(1, 'a')"}, {"\"7\"", "'7'"},
      {"bf16", "'bf16'"}, {"a/b-1.npy", "'a/b-1.npy'"}, {"1+1", "'1+1'"},         {"007", "'007'"},
      {"", "''"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_string_equal(param_as_set(cx, cases[i][0]), cases[i][1]);
}

TEST(a_setting_must_name_a_param) {
  Reading r = {cx, text_bytes("param('batch', 8)"),
               .options = {&(Setting){"bacth", "1"}, .setting_count = 1}};
  assert_fails(cx, read_bytes, &r, STATUS_BAD_INPUT, "did you mean 'batch'?");
}

static Bytes as_utf16(Context *cx, const uint16_t *units, bool big_endian) {
  Text text = {.cx = cx};
  for (; *units; units++)
    text_append_bytes(&text, &(uint16_t){big_endian ? __builtin_bswap16(*units) : *units}, 2);
  return (Bytes){(const uint8_t *)text.bytes, text.length};
}

TEST(every_encoding_and_line_ending_reads_alike) {
  static const uint16_t wide[] = u"\uFEFFif 1:\r\n\toutput('é😀', 1)";
  Bytes files[] = {text_bytes("\xEF\xBB\xBFif 1:\r\toutput('é😀', 1)\r"), as_utf16(cx, wide, false),
                   as_utf16(cx, wide, true)};
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    Reading r = {cx, .bytes = files[i]};
    read_bytes(&r);
    assert_string_equal(r.file.graph->outputs.items[0].name, "é😀");
  }
  assert_bytes_refused(cx, as_utf16(cx, wide + 1, false), "UTF-16 with no byte-order mark");
  assert_bytes_refused(cx, as_utf16(cx, u"\uFEFFx\xD800y", false), "but is not, at byte 4");
}

TEST(bad_syntax_is_refused_at_its_place) {
  ASSERT_REFUSALS(
      cx, {"a = (1,\n  2", "1:5: this bracket is never closed"},
      {"a = [1 2]", "1:8: expected ',' or ']', found '2'"}, {"é = 'x", "1:5: this string is never closed"},
      {"if 1:\npass", "2:1: expected an indented block"}, {"a = 1\n  b = 2", "2:3: unexpected indentation"},
      {"if 1:\n    a = 1\n  b = 2", "3:3: this indentation matches no"},
      {"if 1:\n\ta = 1\n        b = 2", "3:9: this indentation mixes tabs"},
      {"a = 1 − 2", "1:7: unexpected character U+2212"},
      {"a = 1\n# caf\xE9", "2:6: the byte 0xe9 is not UTF-8"}, {"f() = 1", "1:1: only a name"},
      {"a = 010", "1:5: an integer cannot start"}, {"f(a=1, 2)", "1:8: a positional argument"},
      {"break", "1:1: 'break' is only"}, {"f'{1 +}'", "1:7: expected an expression"});
}

TEST(what_a_failed_download_leaves_is_named) {
  ASSERT_REFUSALS(cx, {"", "the file is empty"},
                  {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"});
}

TEST(the_rest_of_python_is_refused_by_name_where_it_runs) {
  ASSERT_REFUSALS(
      cx, {"def f():\n  return\n  yield 1\nf()", "3:3: 'yield' is not supported"},
      {"async def f(): pass\nf()", "1:1: 'async' is not supported"},
      {"match 1:\n  case 1: pass", "1:1: 'match' is not supported"},
      {"a = b'x'", "1:5: a bytes literal is not"},
      {"import socket\n\nsocket.socket()", "3:1: cannot use 'socket': no module 'socket'"},
      {"from os import system\nsystem", "2:1: os has no 'system'"},
      {"class A:\n  def __getattribute__(self, name): pass", "a class with __getattribute__ is not"},
      {"class A(range): pass", "a class that extends range is not"});
}

TEST(generics_and_type_aliases_are_read_and_ignored) {
  graph_from_text(cx, "type Pair[T] = tuple[T, T]\nclass A[T: (int, 'str')](dict): pass\n"
                      "def f[T](x: Pair): return x\nassert f(A(a=1)) == {'a': 1}");
}

#define TRY(statement) "try: " statement "\nexcept BaseException: pass"

TEST(no_handler_hides_a_lack_or_a_limit) {
  ASSERT_REFUSALS(cx, {X TRY("x.item()"), "not known while"}, {X TRY("float(x[0, 0])"), "not known while"},
                  {X TRY("bool(x)"), "not known while"}, {TRY("mx.fast.metal_kernel"), "has no"},
                  {TRY("open('f')"), "unknown name"}, {"def f(): f()\n" TRY("f()"), "calls nest deeper"},
                  {TRY("[0] * 10**12"), "1024 MiB"},
                  {X "class A:\n  v = property(lambda _: x.item())\nhasattr(A(), 'v')", "not known while"});
}

TEST(an_exception_keeps_its_place_and_callers) {
  ASSERT_REFUSALS(cx,
                  {"def f(): raise ValueError('bad', 2)\ntry: f()\nfinally: (lambda: 0)()",
                   "1:10: ValueError: ('bad', 2) (called from line 2)"},
                  {"try: [][0]\nexcept KeyError: pass", "1:8: index 0 is out of range"},
                  {"raise 1", "must be an exception"}, {"raise", "only for use under 'except'"});
}

TEST(the_library_blames_the_line_that_called_it) {
  ASSERT_REFUSALS(
      cx, {X "layer = nn.Linear(4, 4)\ny = layer(x)", "3:5: addmm"},
      {"\nnn.Dropout(2)", "2:4: ValueError: the probability 2"},
      {"nn.Linear(1, 1).wieght", "1:17: Linear has no attribute 'wieght'; did you mean 'weight'?"},
      {"nn.Liner", "'Linear'?"});
  Graph *g = graph_from_text(cx, X "layer = nn.Linear(3, 4)\noutput('y', layer(x))");
  assert_int_equal(g->outputs.items[0].node->at.line, 3);
}

TEST(loaded_weights_leave_no_trace_of_the_first_ones) {
  static const char format[] = X "w = input('w', 'f32', [4, 3], normal=1)\n%s";
  const Plan *plain = run(cx, format_string(cx, format, "output('y', x @ w.T)")).plan;
  const Plan *loaded =
      run(cx,
          format_string(cx, format, "output('y', nn.Linear(3, 4, False).load_weights([('weight', w)])(x))"))
          .plan;
  assert_int_equal(loaded->launches, plain->launches);
  assert_int_equal(loaded->buffers.count, plain->buffers.count);
}

TEST(endless_classes_are_refused) {
  ASSERT_REFUSALS(cx, {"class A: pass\nA.__call__ = A()\nA()()", "limit of 2000"},
                  {"class A:\n  def __getattr__(self, n): return self.x\nA().y", "calls nest deeper"},
                  {"class A: pass\nA.__get__ = A()\nA().__get__", "limit of 2000"});
}

TEST(a_misspelt_name_gets_the_nearest) {
  ASSERT_REFUSALS(cx, {"width = 1\nprint(widht)", "2:7: unknown name 'widht'; did you mean 'width'?"},
                  {"enumerat", "'enumerate'?"}, {"tanh(1)", "'mx.tanh'?"},
                  {"mx.fast.rms_nrom", "1:9: mx.fast has no 'rms_nrom'; did you mean 'rms_norm'?"},
                  {"mx.rope", "'mx.fast.rope'?"},
                  {X "x.reshap(6)", "2:3: float32[2, 3] has no attribute 'reshap'; did you mean 'reshape'?"},
                  {"[].apend(1)", "'append'?"}, {"d = {'hidden_size': 1}['hiden_size']", "'hidden_size'?"},
                  {"(lambda scale: 0)(scael=1)", "'scale'?"}, {"input('x', 'flaot32', [])", "'float32'?"},
                  {"input('x', 'f32', [], norml=1)", "'normal'?"});
}

TEST(errors_while_building_name_their_cause) {
  ASSERT_REFUSALS(
      cx, {X "y = x + x.T", "2:7: add"}, {X "x + [1]", "2:3: cannot apply '+' to float32[2, 3] and list"},
      {X "if x.sum() > 0: pass", "not known while the graph is built"}, {X "int(x[0, 0])", "not known while"},
      {"a = mx.arange(3)\na /= 2", "2:3: '/=' cannot divide int32[3]"},
      {"a, b = 1, 2, 3", "cannot unpack 3 values into 2"}, {"[1][1]", "1:4: index 1 is out of range"},
      {"1 // 0", "1:3: division by zero"}, {"2 ** 127", "128 bits"}, {"math.sqrt(-1)", "no finite value"},
      {"assert 1 > 2, f'got {1}'", "1:1: assertion failed: got 1"},
      {"def f():\n  a += 1\nf()", "2:3: the local 'a' is used before"},
      {"(lambda a: 0)(1, a=2)", "two values for 'a'"},
      {"d = {1: 1}\nfor k in d: d[k + 1] = 1", "changed size"},
      {X "mx.grad(mx.sin)(x)", "scalar array, not of float32[2, 3]"},
      {"mx.grad(mx.sin)(1.0)", "over arrays"});
}

TEST(an_error_in_a_function_lists_its_callers) {
  ASSERT_REFUSALS(cx, {"def f(): 1 / 0\ndef g(): f()\nlist(map(lambda _: g(), [0]))",
                       "1:12: division by zero (called from line 2, from line 3)"});
}

TEST(ambiguous_declarations_are_refused) {
  ASSERT_REFUSALS(cx, {X X, "2:5: the input 'x' is repeated; it is also on line 1"},
                  {"output('y', 1)\noutput('y', 2)", "2:1: the output 'y' is repeated"},
                  {"input('x', 'f32', [], data=1, normal=1)", "only one of"},
                  {"input('x', 'f32', [2.0])", "must be an integer"},
                  {"input('x', 'i32', [], normal=1)", "cannot draw int32"},
                  {"input('x', 'u8', [], uniform=[0, 257])", "within uint8"},
                  {"input('x', 'i32', [], uniform=[0, 1.5])", "whole numbers"},
                  {"input('x', 'f32', [2**40, 2**40])", "too large"});
}

static const char *repeated(Context *cx, const char *start, const char *piece, int count) {
  Text text = {.cx = cx};
  text_append(&text, start);
  while (count--) text_append(&text, piece);
  return text_string(&text);
}

TEST(deep_and_endless_structures_are_refused) {
  ASSERT_REFUSALS(
      cx, {"def f(): f()\nf()", "calls nest deeper"}, {repeated(cx, "", "(", 100000), "limit of 200"},
      {repeated(cx, "", "-", 100000), "limit of 200"}, {repeated(cx, "", "f'{", 100000), "limit of 200"},
      {repeated(cx, "[]", "[:]", 100000), "limit of 2000"}, {"a = []\na.append(a)\nstr(a)", "limit of 2000"},
      {"a = []\na.append(a)\nmx.array(a)", "limit of 2000"},
      {"a = [1]\nfor i in range(31): a = [a, a]\nmx.array(a)", "steps"}, {"[0] * 10**12", "1024 MiB"},
      {"list(range(10**12))", "1024 MiB"});
}

TEST(long_sums_and_elif_chains_are_not_deep) {
  graph_from_text(cx, "%s == 100000", repeated(cx, "assert 0", " + 1", 100000));
  graph_from_text(cx, "%selse: a = 1\nassert a", repeated(cx, "if 0: pass\n", "elif 0: pass\n", 10000));
}
