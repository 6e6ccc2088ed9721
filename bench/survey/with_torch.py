"""Times cases in eager PyTorch. On a GPU they are replayed as CUDA graphs, so that launches cost nothing."""

import contextlib
import ctypes
import itertools
import os
import time
from collections.abc import Callable
from typing import Any

import torch

from bench.programs.common import vjp
from bench.survey.case import Case, Input

RUNS = 5
LONG_MS = 50  # one such run is enough
WAITS_FOR_HOST = {"linalg", "fft"}  # and so cannot be captured


def set_up() -> None:
    for option, value in [(-1, 2**31 - 1), (-4, 0)]:  # malloc keeps what is freed, which saves page faults
        ctypes.CDLL(None).mallopt(option, value)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.backends.cudnn.allow_tf32 = False


def drawn(x: Input, device: str) -> Any:
    dtype = getattr(torch, x.dtype)
    if x.range:
        return torch.randint(int(x.range[1]), x.shape, device=device).to(dtype)
    return torch.randn(x.shape, dtype=dtype, device=device)


def program(case: Case, device: str) -> Callable[[], list[Any]]:
    """Like mlxrun, it stores its results row-major."""
    inputs = {name: drawn(x, device) for name, x in case.inputs.items()}
    code = compile(case.torch, case.name, "eval")

    def forward(*primals: Any) -> Any:
        return eval(
            code, {"torch": torch, "F": torch.nn.functional, **inputs, **dict(zip(case.primals, primals))}
        )

    if not case.is_gradient:
        return lambda: [forward().contiguous()]
    cotangent = torch.randn_like(forward().contiguous())
    return lambda: [y.contiguous() for y in vjp(forward, [inputs[name] for name in case.primals], cotangent)]


def host_ms(call: Callable[[], object], device: str) -> float:
    wait = getattr(torch, device).synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return (time.perf_counter() - start) * 1e3


def device_ms(call: Callable[[], object], can_capture: bool) -> list[float]:
    if can_capture:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            call()
        finally:
            graph.capture_end()
        call = graph.replay
    events = [torch.cuda.Event(enable_timing=True) for _ in range(RUNS + 1)]
    call()
    for event in events:
        event.record()
        call()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def measure(case: Case, device: str) -> tuple[float, list[int]]:
    """The least time in milliseconds, and the shape of the result."""
    with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext():
        call = program(case, device)
        shape = list(call()[0].shape)
        ms = host_ms(call, device)
        if ms > LONG_MS:
            return ms, shape
        if device == "cpu":
            return min(host_ms(call, device) for _ in range(RUNS)), shape
        return min(device_ms(call, case.family not in WAITS_FOR_HOST)), shape
