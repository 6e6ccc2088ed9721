"""Pooling and convolution."""

import torch.nn.functional as F

from bench.programs.common import Array, Inputs, channels_first, channels_last, vjp


def max_pool_grad(t: Inputs) -> list[Array]:
    return vjp(lambda x: channels_last(F.max_pool2d(channels_first(x), 3, 2, 1)), [t["x"]], t["dy"])


def convnext_block(t: Inputs) -> list[Array]:
    h = channels_last(F.conv2d(channels_first(t["x"]), channels_first(t["filter"]), padding=3, groups=192))
    h = F.gelu(F.linear(F.layer_norm(h, [192], t["w"], t["b"], 1e-6), t["up"], t["up_bias"]))
    return [t["x"] + h @ t["down"].T]


def mobile_grad(t: Inputs) -> list[Array]:
    def block(x: Array, widen: Array, mix: Array, narrow: Array) -> Array:
        h = F.silu(
            F.conv2d(
                F.silu(F.conv2d(channels_first(x), channels_first(widen))),
                channels_first(mix),
                stride=2,
                padding=1,
                groups=144,
            )
        )
        return channels_last(F.conv2d(h, channels_first(narrow)))

    return vjp(block, [t["x"], t["widen"], t["mix"], t["narrow"]], t["dy"])


def causal_conv(t: Inputs) -> list[Array]:
    h = F.conv1d(t["x"].transpose(1, 2), t["w"].transpose(1, 2), t["b"], padding=3, groups=2048)[..., :-3]
    return [F.silu(h.transpose(1, 2)) * t["z"]]


def causal_conv__shifts(t: Inputs) -> list[Array]:
    x, length = F.pad(t["x"], (0, 0, 3, 0)), t["x"].shape[1]
    return [F.silu(sum(x[:, i : i + length] * t["w"][:, i, 0] for i in range(4)) + t["b"]) * t["z"]]
