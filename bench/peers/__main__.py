"""Evaluates one workload with one peer.

With --time-and-expect it then checks the outputs, prints `ready`, waits for a line, and prints its time in ms.
"""

import argparse
import importlib
import json
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import tensors
from bench.peers.adapter import LOOSE_TOLERANCE, Adapter, Array
from bench.suite import GRAPHS, RUNNERS


class GraphFunction:
    """A text graph is Python, so running it over a framework's arrays is a function that it can trace."""

    def __init__(
        self, adapter: Adapter, path: Path, sizes: dict[str, object], input_names: list[str]
    ) -> None:
        self.code = compile(path.read_text(), path, "exec")
        self.scope = {"mx": adapter.mx, "nn": adapter.nn, "math": math, "param": sizes.get}
        self.input_names = input_names
        self.output_names: list[str] = []

    def evaluate(self, *arrays: Array) -> list[Array]:
        inputs = dict(zip(self.input_names, arrays))
        outputs: dict[str, Array] = {}
        ports = {"input": lambda name, *_, **__: inputs[name], "output": outputs.__setitem__}
        exec(self.code, self.scope | ports)  # noqa: S102
        self.output_names = list(outputs)
        return list(outputs.values())


def norm(x: Array) -> float:
    """Without BLAS, whose threads would go on spinning during the timing."""
    return math.sqrt(np.square(x).sum(dtype=np.float64))


def check(
    adapter: Adapter, outputs: dict[str, Array], expected: dict[str, tensors.Tensor], tolerance: float
) -> None:
    for name, tensor in expected.items():
        got, want = adapter.to_float32(outputs[name]), tensor.to_float32()
        # A PyTorch program gives int32 for uint32.
        dtype, wanted = (
            str(each.dtype).rpartition(".")[2].removeprefix("u") for each in (outputs[name], tensor)
        )
        if (dtype, got.size) != (wanted, want.size):
            sys.exit(f"'{name}' is {dtype}{got.shape}, but mlxrun's is {tensor.dtype}{want.shape}")
        error, size = norm(got.ravel() - want.ravel()), norm(want)
        if not error <= tolerance * size:
            sys.exit(
                f"'{name}' is {error:.2g} from mlxrun's, of norm {size:.2g}; the limit is {tolerance:.1%}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.peers", description=__doc__)
    parser.add_argument("peer")
    parser.add_argument("device")
    parser.add_argument("graph", choices=GRAPHS)
    parser.add_argument("sizes", type=json.loads)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--time-and-expect", type=Path, metavar="OUTPUTS")
    options = parser.parse_args()

    runner, workload = RUNNERS[options.peer], GRAPHS[options.graph]
    adapter = importlib.import_module(f"bench.peers.with_{runner.library}").Peer(runner, options.device)
    stored = tensors.load(options.inputs)
    inputs = {name: adapter.from_bits(tensor.bits, tensor.dtype) for name, tensor in stored.items()}
    graph = GraphFunction(adapter, workload.path, options.sizes, list(stored))
    has_program = workload.has_program and runner.library == "torch"
    forms: list[Callable[[], list[Array]]]
    if has_program:
        forms = list(importlib.import_module("bench.peers.programs").forms(adapter, workload, inputs))
    else:
        forms = [partial(adapter.compile(graph.evaluate, list(inputs.values())), *inputs.values())]
    results = [form() for form in forms]
    for outputs in results:
        adapter.wait(outputs)
    if not options.time_and_expect:
        return
    expected = {} if workload.is_random else tensors.load(options.time_and_expect)
    is_loose = workload.has_program or any(tensor.bits.itemsize == 2 for tensor in stored.values())
    for outputs in results:
        named = dict(zip(expected if has_program else graph.output_names, outputs))
        check(adapter, named, expected, LOOSE_TOLERANCE if is_loose else adapter.float32_tolerance)
    adapter.release_unused()
    print("ready", flush=True)
    if sys.stdin.readline():
        print(min(adapter.median_ms(form) for form in forms), flush=True)
    os._exit(0)  # a framework takes a second to shut down, while the next one waits


main()
