"""Writes the functions that tests/cli/imported.sh loops, and what MLX gets by looping them."""

from pathlib import Path

import mlx.core as mx
import numpy as np
import onnx
from onnx import helper, numpy_helper
from write_files import write_expected

FOLDER = Path(__file__).parent


def decode(cache: mx.array, position: mx.array, *, x: mx.array) -> list[mx.array]:
    cache = mx.slice_update(cache, mx.tanh(x + position)[None], position.reshape(1), axes=[0])
    return [cache, (mx.softmax(cache @ x) @ cache) * 100]


def train(w: mx.array) -> list[mx.array]:
    loss, gradient = mx.value_and_grad(lambda w: ((w * mx.array([1.0, 2.0]) - 3) ** 2).sum())(w)
    return [w - 0.1 * gradient, loss]


cache, x, w = mx.zeros((4096, 4)), mx.arange(4.0), mx.zeros(2)
mx.export_function(str(FOLDER / "decode.mlxfn"), decode, cache, mx.array(0), x=x)
mx.export_function(str(FOLDER / "train.mlxfn"), train, w)
for step in range(5):
    cache, x = decode(cache, mx.array(step), x=x)
    w, loss = train(w)
write_expected("steps", {"next.x": x, "next.w": w, "loss": loss})

ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N"]) for name in ["a", "b", "y"]]
nodes = [
    helper.make_node("Mul", ["a", "a"], ["aa"], "square"),
    helper.make_node("Mul", ["b", "k"], ["kb"], "scale"),
]
nodes.append(helper.make_node("Sub", ["aa", "kb"], ["y"], "difference"))
graph = helper.make_graph(nodes, "g", ports[:2], ports[2:], [numpy_helper.from_array(np.float32(3), "k")])
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), FOLDER / "square_less.onnx")
