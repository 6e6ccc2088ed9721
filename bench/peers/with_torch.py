"""PyTorch, eager and compiled. Its reductions already accept `axis` and `keepdims`."""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.peers.adapter import Adapter, Array, Function
from bench.suite import Runner
from bench.trial import RUN_COUNTS

ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def split(x: Array, where: int | list[int], axis: int) -> Any:
    return torch.tensor_split(x, where, dim=axis)


def rope(x: Array, dims: int, *, traditional: bool, base: float, scale: float, offset: int) -> Array:
    assert dims == x.shape[-1] and not traditional
    count = partial(torch.arange, device=x.device, dtype=torch.float32)
    angles = torch.outer(scale * (offset + count(x.shape[-2])), base ** (count(0, dims, 2) / -dims))
    cos, sin = angles.cos(), angles.sin()
    low, high = x.chunk(2, dim=-1)
    return torch.cat([low * cos - high * sin, low * sin + high * cos], dim=-1).to(x.dtype)


def attention(q: Array, k: Array, v: Array, *, scale: float, mask: str | None = None) -> Array:
    with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
        return functional.scaled_dot_product_attention(
            q, k, v, scale=scale, is_causal=mask == "causal", enable_gqa=q.shape[1] != k.shape[1]
        )


def conv2d(x: Array, weight: Array, padding: int) -> Array:
    """The moved axes are views in PyTorch's channels-last format, so nothing is copied."""
    return functional.conv2d(x.movedim(3, 1), weight.movedim(3, 1), padding=padding).movedim(1, 3)


def vjp(function: Callable[..., Array], primals: list[Array], cotangents: list[Array]) -> tuple[Any, Any]:
    leaves = [x.detach().requires_grad_() for x in primals]
    value = function(*leaves)
    return [value.detach()], torch.autograd.grad(value, leaves, cotangents or None)


def value_and_grad(function: Callable[[Any], Array]) -> Callable[[Any], tuple[Array, Any]]:
    """For a function of one array, or of one dict of arrays."""

    def differentiate(argument: Any) -> tuple[Array, Any]:
        if isinstance(argument, dict):
            [value], gradients = vjp(
                lambda *xs: function(dict(zip(argument, xs))), list(argument.values()), []
            )
            return value, dict(zip(argument, gradients))
        [value], [gradient] = vjp(function, [argument], [])
        return value, gradient

    return differentiate


class Ops(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


class Peer(Adapter):
    nn = SimpleNamespace(
        gelu=functional.gelu,
        gelu_approx=partial(functional.gelu, approximate="tanh"),
        relu=functional.relu,
        silu=functional.silu,
    )

    captures = True

    def __init__(self, runner: Runner, device: str) -> None:
        super().__init__(runner, device)
        torch.backends.cudnn.benchmark = True
        setattr(torch.Tensor, "astype", torch.Tensor.to)  # noqa: B010
        self.mx = Ops(
            addmm=lambda bias, a, b: functional.linear(a, b.T, bias),
            arange=partial(torch.arange, device=device),
            conv2d=conv2d,
            max=torch.amax,
            pad=lambda x, width: functional.pad(x, [width] * (2 * x.ndim)),
            sort=lambda x, axis: torch.sort(x, dim=axis).values,
            split=split,
            take_along_axis=lambda x, indices, axis: torch.gather(x, axis, indices.long()),
            transpose=torch.permute,
            value_and_grad=value_and_grad,
            var=partial(torch.var, correction=0),
            vjp=vjp,
            zeros=partial(torch.zeros, device=device),
            fast=SimpleNamespace(
                layer_norm=lambda x, weight, bias, eps: functional.layer_norm(
                    x, weight.shape, weight, bias, eps
                ),
                rms_norm=lambda x, weight, eps: functional.rms_norm(x, weight.shape, weight, eps),
                rope=rope,
                scaled_dot_product_attention=attention,
            ),
        )

    def from_bits(self, bits: NDArray[Any], dtype: str) -> Array:
        return torch.from_numpy(bits).view(getattr(torch, dtype)).to(self.device, copy=True)

    def to_float32(self, array: Array) -> NDArray[np.float32]:
        return np.asarray(array.float().cpu())

    def compile(self, function: Function, inputs: list[Array]) -> Function:
        def eager(*arrays: Array) -> list[Array]:
            return [output.contiguous() for output in function(*arrays)]

        return eager if self.runner.name == "torch_eager" else self._compile_whole(eager, inputs)

    def _compile_whole(self, function: Function, inputs: list[Array]) -> Function:
        # Imported here, since it is slow to load and eager's first result must not pay for it.
        from torch.fx.experimental.proxy_tensor import make_fx

        # Tracing first puts the backward pass into the same graph as the forward pass.
        return self.torch_compile(make_fx(function, tracing_mode="fake")(*inputs))

    def torch_compile(self, function: Function) -> Function:
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if self.device == "cpu" and not pick_vec_isa():
            sys.exit("this torch.compile cannot vectorise, so its times would be unfair; is g++ working?")
        mode = "max-autotune-no-cudagraphs" if self.runner.is_tuned else "default"
        compiled: Function = torch.compile(function, mode=mode, fullgraph=True, dynamic=False)
        return compiled

    def release_unused(self) -> None:
        torch.cuda.empty_cache()

    def wait(self, outputs: list[Array]) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def median_ms(self, evaluate: Callable[[], list[Array]]) -> float:
        """On a GPU, as mlxrun times itself: one CUDA graph, replayed between device events."""
        if self.device == "cpu":
            return super().median_ms(evaluate)
        warmup, runs = RUN_COUNTS["cuda"]
        replay = self._capture(evaluate) if self.captures else evaluate
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(warmup + runs + 1)]
        for mark in marks:
            replay()
            mark.record()
        torch.cuda.synchronize()
        return statistics.median(float(start.elapsed_time(end)) for start, end in pairwise(marks[warmup:]))

    def _capture(self, evaluate: Callable[[], list[Array]]) -> Callable[[], object]:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        # Libraries allocate their workspace on a stream's first use, which must come before the capture.
        with torch.cuda.stream(stream):
            self.wait(evaluate())
        with torch.cuda.graph(graph, stream=stream):
            evaluate()
        replay: Callable[[], object] = graph.replay
        return replay
