"""What the programs share."""

from collections.abc import Callable
from typing import Any

import torch

Array = Any
Inputs = dict[str, Any]


def vjp(function: Callable[..., Array], primals: list[Array], cotangent: Array = None) -> list[Array]:
    """The function's value, then its gradients."""
    leaves = [x.detach().requires_grad_() for x in primals]
    with torch.enable_grad():
        value = function(*leaves)
        return [value.detach(), *torch.autograd.grad(value, leaves, cotangent)]


def channels_first(x: Array) -> Array:
    """A view, in PyTorch's channels-last format."""
    return x.permute(0, 3, 1, 2)


def channels_last(x: Array) -> Array:
    return x.permute(0, 2, 3, 1)
