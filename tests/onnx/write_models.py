"""Writes the models in this folder, with inputs and onnxruntime's results beside them.

pip install onnx onnxruntime safetensors; python tests/onnx/write_models.py
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, parser
from safetensors.numpy import save_file

HERE = Path(__file__).parent
MICROSOFT = {"domain": "com.microsoft"}
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype("f4")


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def run(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip([output.name for output in model.graph.output], session.run(None, feed), strict=True))


def save(name, model, feed, **options):
    model.ir_version = 10
    save_file(feed, HERE / f"{name}.inputs.safetensors")
    save_file(run(model, feed), HERE / f"{name}.expected.safetensors")
    onnx.save(model, HERE / f"{name}.onnx", **options)


class Model:
    """`m.Conv(x, weights, pads=...)` adds a node. Arrays and numbers among its inputs become initializers."""

    def __init__(self, opset):
        self.opset, self.nodes, self.constants, self.feed, self.outputs = opset, [], [], {}, []

    def input(self, value):
        self.feed[name := f"in{len(self.feed)}"] = np.asarray(value)
        return name

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if not isinstance(value, TensorProto):
            value = numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array)
        value.name = f"c{len(self.constants)}"
        self.constants.append(value)
        return value.name

    def __getattr__(self, kind):
        def add(*inputs, count=1, **attributes):
            names = [f"{kind}{len(self.nodes)}_{i}" for i in range(count)]
            self.nodes.append(helper.make_node(kind, [self.name_of(x) for x in inputs], names, **attributes))
            return names if count > 1 else names[0]

        return add

    def output(self, *names):
        self.outputs += names

    def proto(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def model(opset):
    def write(build):
        build(m := Model(opset))
        save(build.__name__, m.proto(), m.feed)

    return write


@model(17)
def image_network(m):
    def block(x, channels, filters, **attributes):
        y = m.Conv(x, normal(filters, channels, 3, 3) / 4, normal(filters), pads=[1] * 4, **attributes)
        return m.Relu(m.BatchNormalization(y, *normal(3, filters), normal(filters) ** 2 + 0.5))

    x = block(m.input(normal(2, 3, 12, 10)), 3, 8)
    y = block(m.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 1, 8, group=8)
    y = m.Mul(y, m.Sigmoid(m.Conv(m.GlobalAveragePool(y), normal(8, 8, 1, 1))))
    y = m.Concat(x, m.Resize(y, "", [1.0, 1, 2, 2], mode="nearest"), axis=1)
    y = block(m.Pad(y, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"), 16, 4, strides=[2, 2])
    y = m.Add(m.PRelu(y, normal(4, 1, 1)), m.InstanceNormalization(y, *normal(2, 4)))
    m.output(m.Transpose(m.Reshape(y, [0, 0, -1]), perm=[0, 2, 1]))


@model(21)
def windows(m):
    x = m.input(normal(1, 4, 7, 6))
    for include in (0, 1):
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
        m.output(m.AveragePool(x, count_include_pad=include, **window))
    m.output(*m.MaxPool(x, kernel_shape=[2, 3], strides=[2, 1], ceil_mode=1, count=2))
    m.output(m.ConvTranspose(x, normal(4, 3, 3, 2), normal(6), group=2, strides=[2, 3], pads=[1, 0, 2, 1]))
    m.output(m.Conv(x, normal(2, 4, 2, 2), auto_pad="SAME_LOWER", strides=[2, 2]))
    shared = m.Conv(x, normal(2, 4, 1, 1))
    m.output(shared, m.BatchNormalization(shared, *normal(3, 2), [1.0, 2]))
    m.output(m.GroupNormalization(x, *normal(2, 4), num_groups=2), m.LRN(x, size=3))
    m.output(m.DepthToSpace(x, blocksize=2, mode="CRD"), m.Softmax(m.Transpose(x, perm=[0, 2, 3, 1]), axis=1))
    for mode in ("nearest", "linear", "cubic"):
        m.output(m.Resize(x, "", [1.0, 1, 0.6, 1.5], mode=mode))
        m.output(m.GridSample(x, normal(1, 3, 3, 2), mode=mode, padding_mode="reflection"))
    m.output(m.Resize(x, "", "", [1, 4, 3, 4], mode="linear", antialias=1))
    m.output(m.Pad(x, [0, 0, 0, 8, 0, 0, -2, 1], mode="wrap"))


@model(11)
def encoder(m):
    """As PyTorch wrote it for an old opset: shapes, norms, attention and GELU are all spelled out."""
    x, seen = m.input(normal(2, 20, 16)), m.input(np.arange(20) < np.array([[20], [13]]))
    leading = m.Slice(m.Shape(x), [0], [2])
    centred = m.Sub(x, m.ReduceMean(x, axes=[-1]))
    h = m.Div(centred, m.Sqrt(m.Add(m.ReduceMean(m.Pow(centred, 2.0), axes=[-1]), 1e-5)))
    q, k, v = [
        m.Transpose(m.Reshape(m.MatMul(h, normal(16, 16) / 4), m.Concat(leading, [2, 8], axis=0)), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    ]
    mask = m.Mul(m.Sub(1.0, m.Cast(m.Unsqueeze(seen, axes=[1, 2]), to=TensorProto.FLOAT)), -10000.0)
    weights = m.Softmax(m.Add(m.Div(m.MatMul(q, k), m.Sqrt(8.0)), mask), axis=3)
    h = m.Reshape(m.Transpose(m.MatMul(weights, v), perm=[0, 2, 1, 3]), m.Concat(leading, [-1], axis=0))
    h = m.Mul(m.Mul(h, m.Add(m.Erf(m.Div(h, 2**0.5)), 1.0)), 0.5)
    h = m.Mul(h, m.Reciprocal(m.Sqrt(m.Add(m.ReduceMean(m.Pow(h, 2.0), axes=[-1]), 1e-6))))
    h = m.MatMul(m.Transpose(h, perm=[1, 0, 2]), normal(16, 4))
    curve = m.Mul(m.Add(h, m.Mul(m.Pow(h, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    m.output(m.Mul(m.Mul(h, 0.5), m.Add(m.Tanh(curve), 1.0)))


@model(11)
def near_misses(m):
    """Close to GELU and the norms, but not them."""
    x, y = m.input(normal(3, 5)), m.input(normal(3, 5))
    for outer, inner, divisor, factor in [(x, x, 1.4, 0.5), (x, y, 2**0.5, 0.5), (x, x, 2**0.5, 0.4)]:
        m.output(m.Mul(m.Mul(outer, m.Add(m.Erf(m.Div(inner, divisor)), 1.0)), factor))
    for top, power, axis in [(y, 2.0, 1), (x, 4.0, 1), (x, 2.0, 0)]:
        m.output(m.Div(top, m.Sqrt(m.Add(m.ReduceMean(m.Pow(x, power), axes=[axis]), 0.1))))
    centred = m.Sub(x, m.ReduceMean(y, axes=[1]))
    m.output(m.Div(centred, m.Sqrt(m.Add(m.ReduceMean(m.Mul(centred, centred), axes=[1]), 0.1))))


@model(18)
def constants(m):
    """Everything here is folded, by each of the rules."""
    table, steps = normal(4, 6), m.Range(0, 6, 1)
    angles = m.MatMul(m.Unsqueeze(m.Cast(steps, to=TensorProto.FLOAT), [1]), normal(1, 3))
    values = [
        m.Concat(m.Sin(angles), m.Cos(angles), axis=1),
        m.Gather(table, [3, -1, 0, 2]),
        m.ScatterND(table, [[1], [3]], normal(2, 6)),
        m.CumSum(m.Slice(table, [-1], [-9], [1], [-2]), 1, reverse=1, exclusive=1),
        m.ReduceMax(m.Pad(m.Transpose(table), [1, 0, 2, 1], -7.0), [0]),
        m.Where(m.Less(m.Expand(steps, [3, 4, 1]), [[2], [0], [5], [3]]), m.Tile(table[:2], [2, 1]), 0.5),
        m.Trilu(m.ConstantOfShape([3, 3], value=numpy_helper.from_array(normal(1))), 1),
        m.Cast(m.Concat(m.NonZero(table > 1), m.Div([[-7], [7]], 2), axis=1), to=TensorProto.FLOAT),
    ]
    zero = m.input(np.float32(0))
    m.output(*[m.Add(value, zero) for value in values])


@model(17)
def recurrent(m):
    x, lengths = m.input(normal(4, 3, 2)), m.input(np.array([4, 1, 3], "i4"))

    def weights(gates):
        return (
            normal(2, 3 * gates, 2),
            normal(2, 3 * gates, 3),
            normal(2, 6 * gates),
            lengths,
            normal(2, 3, 3),
        )

    both = {"direction": "bidirectional", "hidden_size": 3}
    m.output(*m.LSTM(x, *weights(4), normal(2, 3, 3), normal(2, 9), count=3, **both))
    m.output(m.LSTM(x, *weights(4), clip=0.7, input_forget=1, **both))
    for linear in (0, 1):
        m.output(*m.GRU(x, *weights(3), linear_before_reset=linear, count=2, **both))
    named = {
        "activations": ["LeakyRelu", "HardSigmoid"],
        "activation_alpha": [0.3, 0.1],
        "activation_beta": [0.4],
    }
    m.output(m.RNN(x, *weights(1), **named, **both))


@model(21)
def quantized(m):
    # Long enough for the sums to pass 2^24, where float32 would round them.
    a, b = m.input(codes("u1", 2, 2100) | 0xC0), codes("u1", 2100, 3) | 0xC0
    m.output(m.MatMulInteger(a, b, np.uint8(3), codes("u1", 3) & 7))
    image, filters = m.input(codes("u1", 1, 90, 3, 3) | 0xC0), codes("u1", 2, 90, 3, 3) | 0xC0
    m.output(m.ConvInteger(image, filters, np.uint8(1), np.uint8(2), pads=[1] * 4))
    scaled = [0.02, np.uint8(9), codes("u1", 4, 45, 2, 2), [0.01, 0.02, 0.03, 0.01], np.uint8([128] * 4)]
    m.output(m.QLinearConv(image, *scaled, 2.0, np.uint8(128), np.int32([5, -900, 0, 70]), group=2))

    x = m.input(normal(3, 40))
    m.output(
        m.DynamicQuantizeMatMul(x, codes("u1", 40, 5), [0.1] * 5, codes("u1", 5), normal(5), **MICROSOFT)
    )
    for bits, block, zeros in [(4, 32, ""), (4, 16, codes("u1", 4, 2)), (8, 32, codes("u1", 4, 2))]:
        blocks = -(-40 // block)
        packed = codes("u1", 4, blocks, block * bits // 8), normal(4 * blocks), zeros
        m.output(m.MatMulNBits(x, *packed, K=40, N=4, bits=bits, block_size=block, **MICROSOFT))
    nibbles = helper.make_tensor("", TensorProto.INT4, [3, 5], random.integers(-8, 8, 15))
    m.output(m.DequantizeLinear(nibbles, normal(3, 3), axis=1, block_size=2))
    zero = helper.make_tensor("", TensorProto.UINT4, [], [6])
    m.output(m.DequantizeLinear(m.QuantizeLinear(x, 0.2, zero), 0.2, zero.name))
    rows = codes("u1", 5, 16), m.input([[4, 0]]), normal(5, 2)
    m.output(m.GatherBlockQuantized(*rows, bits=4, block_size=16, **MICROSOFT))


@model(17)
def microsoft(m):
    x, skip = m.input(normal(2, 3, 16)), m.input(normal(2, 3, 16))
    m.output(*[getattr(m, kind)(x, normal(16), **MICROSOFT) for kind in ("BiasGelu", "FastGelu")])
    m.output(m.SkipLayerNormalization(x, skip, *normal(3, 16), **MICROSOFT))
    m.output(m.SimplifiedLayerNormalization(x, normal(16)), m.QuickGelu(x, **MICROSOFT))
    y, *unused, total = m.SkipSimplifiedLayerNormalization(x, skip, *normal(2, 16), count=4, **MICROSOFT)
    m.nodes[-1].output[1:3] = [""] * len(unused)
    m.output(y, total)
    ids = np.int32([[1, 4, 0], [2, 2, 3]])
    tables = m.input(ids), ids % 2, normal(5, 4), normal(3, 4), normal(2, 4), *normal(2, 4), np.sign(ids)
    m.output(*m.EmbedLayerNormalization(*tables, count=2, **MICROSOFT))

    heads, seen = {"num_heads": 2, **MICROSOFT}, np.int32([[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]])
    m.output(m.Attention(x, normal(16, 48) / 4, normal(48), np.int32([3, 2]), **heads))
    past = normal(2, 2, 2, 2, 8)
    m.output(*m.Attention(x, normal(16, 48) / 4, normal(48), seen, past, unidirectional=1, count=2, **heads))
    extras = normal(48), seen, normal(1, 2, 3, 5), *past
    m.output(*m.MultiHeadAttention(x, skip, skip, *extras, count=3, **heads))
    m.output(m.MultiHeadAttention(x, skip, x, unidirectional=1, scale=0.2, **heads))
    m.output(m.RotaryEmbedding(x, ids.astype("i8"), *normal(2, 5, 4), **MICROSOFT))
    m.output(m.RotaryEmbedding(x, [2], *normal(2, 5, 2), interleaved=1, rotary_embedding_dim=4, **heads))


@model(17)
def grouped_queries(m):
    heads = {"num_heads": 2, "kv_num_heads": 1, "count": 3, **MICROSOFT}
    rotary = normal(2, 8, 8)
    prompt = [m.input(normal(2, 3, width)) for width in (32, 16, 16)]
    m.output(
        *m.GroupQueryAttention(*prompt, "", "", np.int32([2, 2]), np.int32(3), *rotary, do_rotary=1, **heads)
    )
    token, past = m.input(normal(2, 1, 64)), [m.input(x) for x in normal(2, 2, 1, 4, 16)]
    step = token, "", "", *past, m.input(np.int32([4, 4])), m.input(np.int32(5))
    m.output(*m.GroupQueryAttention(*step, *rotary, do_rotary=1, rotary_interleaved=1, softcap=2.0, **heads))
    ragged = *step[:5], m.input(np.int32([4, 2])), step[6]
    m.output(m.GroupQueryAttention(*ragged, local_window_size=2, **heads)[0])
    m.output(m.GroupQueryAttention(*ragged, "", "", "", normal(1, 2, 1, 5), normal(2), **heads)[0])


CONTROL = """<opset_import: ["" : 18, "own" : 1]>
control (float[3, 2] x, bool flag, int64 trips) => (float[3, 2] chosen, float[?, ?] sized, float[3, 2] last,
                                                    float[?] sums, float[3, 2] running, float[?, ?] turned) {
  chosen = If (flag) <then_branch = a () => (float[3, 2] y) { y = own.Scaled <factor = 3.0> (x) },
                      else_branch = b () => (float[3, 2] y) { y = Neg (x) }>
  sized = If (flag) <then_branch = c () => (float[?, ?] y) { y = Transpose (x) },
                     else_branch = d () => (float[?, ?] y) { y = Identity (x) }>
  last, sums = Loop (trips, , x) <body = e (int64 i, bool go, float[3, 2] old) => (bool on, float[3, 2] new, float s) {
    on = Identity (go)
    doubled = own.Scaled (old)
    new = Add (doubled, x)
    s = ReduceSum <keepdims = 0> (new) }>
  zeros = Constant <value = float[2] {0, 0}> ()
  total, running = Scan (zeros, x) <num_scan_inputs = 1, scan_input_directions = [1],
    body = f (float[2] sum, float[2] row) => (float[2] next, float[2] shown) { next = Add (sum, row) shown = Identity (next) }>
  rows = SplitToSequence <keepdims = 0> (x)
  first = Constant <value = int64 {0}> ()
  longer = SequenceInsert (rows, total, first)
  shorter = SequenceErase (longer)
  turned = ConcatFromSequence <axis = 1, new_axis = 1> (shorter)
}
<domain: "own", opset_import: ["" : 18]>
Scaled <factor: float = 2.0> (x) => (y) { f = Constant <value_float: float = @factor> () y = Mul (x, f) }
"""
control = parser.parse_model(CONTROL)
control.graph.node.reverse()
save("control", control, {"x": normal(3, 2), "flag": np.array(True), "trips": np.array(3)})


def from_text(body, opset=18):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> test {body}')


external = from_text("(float[2, 3] x) => (float[2, 4] y) { h = MatMul (x, w) y = Add (h, b) }")
external.graph.initializer.extend(
    [numpy_helper.from_array(normal(3, 4), "w"), numpy_helper.from_array(normal(4), "b")]
)
(HERE / "external.data").unlink(missing_ok=True)
save(
    "external",
    external,
    {"x": normal(2, 3)},
    save_as_external_data=True,
    location="external.data",
    size_threshold=0,
)

# ONNX's test layout, with tensors that have no names and sizes that differ.
layout = from_text(
    "(float[batch, T] x, float[T] y, float scale = {1}) => (float[batch, T] sum, float[T] twice)"
    '{ scaled = Mul (x, scale) ["/block/Add"] sum = Add (scaled, y) twice = Add (y, y) }'
)
(HERE / "layout").mkdir(exist_ok=True)
onnx.save(layout, HERE / "layout/model.onnx")
for number, length in enumerate([2, 5]):
    (folder := HERE / f"layout/test_data_set_{number}").mkdir(exist_ok=True)
    feed = {"x": normal(3, length), "y": normal(length)}
    for side, arrays in [("input", feed), ("output", run(layout, feed))]:
        for place, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name * number), folder / f"{side}_{place}.pb")

(HERE / "refused").mkdir(exist_ok=True)
REFUSED = {
    "lacking": "(float[4] x) => (float[?] y) { [where] n = NonZero (x) [once] u = Unique (x) a = Relu <slope = 1> (x)"
    " b = other.Spin (a) y = other.Spin (b) }",
    "sized_by_data": "(float[4] x) => (int64[?, ?] y) { [where] y = NonZero (x) }",
    "shapes": '(float[2, 3] x) => (float[2, 2] y) { ["/fc/MatMul"] y = MatMul (x, x) }',
    "cycle": "(float[2] x) => (float[2] y) { a = Add (x, y) y = Neg (a) }",
    "undefined": "(float[2] x) => (float[2] y) { y = Add (x, z) }",
    "output_type": "(float[2] x) => (int64[2] y) { y = Neg (x) }",
    "reshape": "(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape (x, shape) }",
    "index": "(float[6] x, int64[1] at) => (float[1] y) { [lookup] y = Gather (x, at) }",
    "guarded_index": "(float[6] x, int64[1] at, bool is_read) => (float[1] y) { y = If (is_read) <"
    " then_branch = a () => (float[1] u) { [lookup] u = Gather (x, at) },"
    " else_branch = b () => (float[1] v) { v = ReduceSum (x) } > }",
}
for name, body in REFUSED.items():
    onnx.save(from_text(body), HERE / f"refused/{name}.onnx")
onnx.save(from_text("(float[2] x) => (float[2] y) { y = Neg (x) }", opset=6), HERE / "refused/opset.onnx")
