"""What a framework must offer to run a text graph."""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.suite import Runner
from bench.trial import RUN_COUNTS

Array = Any  # the framework's own
Function = Callable[..., list[Array]]

# The error that an output may have, relative to its norm. Frameworks round 16-bit intermediates at different
# places, so this only catches an adapter that computes something else.
LOOSE_TOLERANCE = 5e-2


class Adapter(ABC):
    mx: Any  # these two stand in for mlx.core and mlx.nn, as far as the graphs use them
    nn: Any
    float32_tolerance = 1e-3

    def __init__(self, runner: Runner, device: str) -> None:
        self.runner = runner
        self.device = device

    @abstractmethod
    def from_bits(self, bits: NDArray[Any], dtype: str) -> Array:
        """A copy on the device, given integers that hold the elements' bits."""

    @abstractmethod
    def to_float32(self, array: Array) -> NDArray[np.float32]: ...

    @abstractmethod
    def compile(self, function: Function, inputs: list[Array]) -> Function:
        """The function as this runner runs it. Its outputs are stored in row order, never left as views."""

    @abstractmethod
    def wait(self, outputs: list[Array]) -> None: ...

    def release_unused(self) -> None:
        """Gives back the memory of dead arrays, for the processes that share the device."""

    def median_ms(self, evaluate: Callable[[], list[Array]]) -> float:
        """By the wall clock. A GPU is given a queue of calls, so that it does not wait for Python."""
        queue_length = 20 if self.device == "cuda" else 1
        warmup, runs = RUN_COUNTS["cpu"]
        samples = []
        for _ in range(warmup + runs):
            start = time.perf_counter()
            for _ in range(queue_length - 1):
                evaluate()
            self.wait(evaluate())
            samples.append((time.perf_counter() - start) * 1e3 / queue_length)
        return statistics.median(samples[warmup:])
