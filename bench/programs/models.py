"""Whole models."""

import torch
import torch.nn.functional as F

from bench.programs.common import Array, Inputs, channels_first


def prepare_lstm(t: Inputs) -> Inputs:
    layer = torch.nn.LSTM(512, 512).to(t["x"]).requires_grad_(False)
    layer.load_state_dict(
        {"weight_ih_l0": t["wx"], "weight_hh_l0": t["wh"], "bias_ih_l0": t["b"], "bias_hh_l0": 0 * t["b"]}
    )
    layer.flatten_parameters()
    return {"x": t["x"], "layer": layer}


def lstm(t: Inputs) -> list[Array]:
    return [t["layer"](t["x"])[0]]


def encoder(t: Inputs) -> list[Array]:
    def linear(name: str, x: Array) -> Array:
        return F.linear(x, t[name], t[name + "_b"])

    x = t["x"]
    for i in range(len(t) // 16):
        q, k, v = [linear(f"{name}{i}", x).unflatten(-1, (12, 64)).transpose(1, 2) for name in "qkv"]
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = F.layer_norm(x + linear(f"o{i}", mixed), [768], t[f"first{i}"], t[f"first{i}_b"])
        x = F.layer_norm(
            x + linear(f"down{i}", F.gelu(linear(f"up{i}", x))), [768], t[f"second{i}"], t[f"second{i}_b"]
        )
    return [x]


def resnet50(t: Inputs) -> list[Array]:
    def conv(name: str, x: Array, stride: int = 1) -> Array:
        return F.conv2d(x, channels_first(t[name]), t[name + "_b"], stride, t[name].shape[1] // 2)

    x = F.max_pool2d(F.relu(conv("stem", channels_first(t["x"]), 2)), 3, 2, 1)
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name, stride = f"s{stage}b{block}", 2 if stage and not block else 1
            h = F.relu(conv(name + "b", F.relu(conv(name + "a", x)), stride))
            x = F.relu(conv(name + "c", h) + (x if block else conv(name + "d", x, stride)))
    return [x.mean((2, 3)) @ t["head"].T]
