"""Runs one task, checks the peer's outputs against mlxrun's, and prints its median time in ms."""

import ast
import importlib
import json
import math
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.beside.task import LIBRARIES, Task
from bench.peers import tensors
from bench.peers.adapter import LOOSE_TOLERANCE, Adapter, Array
from bench.suite import RUNNERS

WARMUP_SECONDS, TIMED_SECONDS = 0.2, 1.0  # as mlxrun's --bench
Forward = Callable[[dict[str, Array]], Any]
Outcome = tuple[float, list[NDArray[Any]]]


def samples_ms(evaluate: Callable[[], object], seconds: float) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        evaluate()
        samples.append((time.perf_counter() - start) * 1e3)
    return samples


def median_ms(evaluate: Callable[[], object]) -> float:
    samples_ms(evaluate, WARMUP_SECONDS)
    return statistics.median(samples_ms(evaluate, TIMED_SECONDS))


def literal(text: str) -> object:
    parsers: list[Callable[[str], object]] = [json.loads, ast.literal_eval]
    for parse in parsers:
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            pass
    return text


def text_graph(task: Task, adapter: Adapter) -> Forward:
    """A text graph is Python, so over a framework's arrays it is a function that the framework can trace."""
    settings = {name: literal(value) for name, _, value in (pair.partition("=") for pair in task.settings)}
    folder = Path(task.graph).parent
    compiled: dict[Path, Any] = {}

    def forward(inputs: dict[str, Array]) -> dict[str, Array]:
        outputs: dict[str, Array] = {}

        def run(path: Path) -> None:
            if path not in compiled:
                compiled[path] = compile(path.read_bytes(), path, "exec")
            exec(compiled[path], scope)  # noqa: S102

        scope = {
            "__name__": "__graph__",
            "mx": adapter.mx,
            "nn": adapter.nn,
            "math": math,
            "param": settings.get,
            "input": lambda name, *_, **__: inputs[name],
            "output": outputs.__setitem__,
            "include": lambda path: run(folder / path),
            "load_json": lambda path: json.loads((folder / path).read_bytes()),
        }
        run(Path(task.graph))
        return outputs

    return forward


def forward_of(task: Task, adapter: Adapter) -> Forward:
    if task.script:
        forward: Forward = runpy.run_path(task.script)["forward"]
        return forward
    if not task.graph.endswith(".mlxfn"):
        return text_graph(task, adapter)
    function = adapter.mx.import_function(task.graph)

    def call(inputs: dict[str, Array]) -> Any:
        keywords = dict(inputs)
        positional = [keywords.pop(f"arg{i}") for i in range(len(inputs)) if f"arg{i}" in inputs]
        return function(*positional, **keywords)

    return call


def run_framework(task: Task, stored: dict[str, tensors.Tensor]) -> Outcome:
    library = LIBRARIES[task.peer]
    adapter: Adapter = importlib.import_module(f"bench.peers.with_{library}").Peer(
        RUNNERS[task.peer], task.device
    )
    if library == "torch":
        importlib.import_module("torch").set_num_threads(task.threads)
    forward = forward_of(task, adapter)

    def evaluate(*arrays: Array) -> list[Array]:
        results = forward(dict(zip(stored, arrays)))
        if isinstance(results, dict):
            return [results[name] for name in task.output_names]
        return list(results) if isinstance(results, list | tuple) else [results]

    inputs = [adapter.from_bits(tensor.bits, tensor.dtype) for tensor in stored.values()]
    function = adapter.compile(evaluate, inputs)
    outputs = function(*inputs)
    if task.device == "cuda":
        ms = adapter.median_ms(lambda: function(*inputs))
    else:
        ms = median_ms(lambda: adapter.wait(function(*inputs)))
    return ms, [adapter.to_float32(output) for output in outputs]


def run_onnxruntime(task: Task, stored: dict[str, tensors.Tensor]) -> Outcome:
    ort = importlib.import_module("onnxruntime")
    provider = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}[task.device]
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = task.threads
    session = ort.InferenceSession(task.graph, settings, providers=[provider])
    if provider not in session.get_providers():
        sys.exit(f"this onnxruntime has no {provider}")
    # Bound, so that as in mlxrun the inputs and outputs stay on the device.
    binding = session.io_binding()
    for name, tensor in stored.items():
        array = tensor.bits.view(tensor.dtype).copy()
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array, task.device))
    for name in task.output_names:
        binding.bind_output(name, task.device)
    return median_ms(lambda: session.run_with_iobinding(binding)), binding.copy_outputs_to_cpu()


def check(name: str, got: NDArray[Any], want: NDArray[np.float32]) -> None:
    """Loosely: it is there to catch a peer that computes something else."""
    if got.shape != want.shape:
        sys.exit(f"'{name}' has the shape {got.shape}, but mlxrun's has {want.shape}")
    finite = np.isfinite(want)
    error = np.linalg.norm(got[finite].astype(np.float64) - want[finite])
    size = np.linalg.norm(want[finite].astype(np.float64))
    if not error <= LOOSE_TOLERANCE * size or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        sys.exit(f"'{name}' differs from mlxrun's by {error:.3g}, where its norm is {size:.3g}")


def main() -> None:
    task = Task(**json.loads(sys.argv[1]))
    run = run_onnxruntime if task.peer == "onnxruntime" else run_framework
    ms, outputs = run(task, tensors.load(Path(task.inputs)))
    expected = tensors.load(Path(task.outputs))
    for name, output in zip(task.output_names, outputs, strict=True):
        check(name, output, expected[name].to_float32())
    print(ms)


main()
