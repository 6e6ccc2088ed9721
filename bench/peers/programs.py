"""Runs a workload's PyTorch program, from `bench.programs`, in place of its text graph."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn.attention import sdpa_kernel

from bench.peers.adapter import Array
from bench.peers.with_torch import ATTENTION_KERNELS, Peer
from bench.programs.common import Inputs
from bench.suite import Graph

Program = Callable[[Inputs], list[Array]]


def stored_whole(program: Program) -> Program:
    return lambda inputs: [output.contiguous() for output in program(inputs)]


def evaluate(program: Program, inputs: Inputs) -> list[Array]:
    with torch.no_grad(), sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
        return program(inputs)


def compiled(peer: Peer, program: Program, inputs: Inputs, has_gradient: bool) -> Program:
    if peer.runner.name == "torch_eager":
        return program
    if not has_gradient:
        return peer.torch_compile(program)
    # Tracing first puts the backward pass into the same graph as the forward pass.
    from torch.fx.experimental.proxy_tensor import make_fx

    with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
        return peer.torch_compile(make_fx(program)(inputs))


def forms(peer: Peer, graph: Graph, arrays: Inputs) -> Iterator[Callable[[], list[Array]]]:
    torch.backends.cudnn.allow_tf32 = False
    peer.captures = graph.can_be_captured
    module = vars(importlib.import_module(f"bench.programs.{graph.group}"))
    # Few of PyTorch's ops take uint32.
    signed = {name: x.view(torch.int32) if x.dtype == torch.uint32 else x for name, x in arrays.items()}
    for name in [name for name in module if name.partition("__")[0] == graph.path.stem]:
        inputs = module.get(f"prepare_{name}", dict)(signed)
        program = compiled(peer, stored_whole(module[name]), inputs, graph.path.stem.endswith("_grad"))
        yield partial(evaluate, program, inputs)
