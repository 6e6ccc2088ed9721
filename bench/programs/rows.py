"""Norms, losses and other work along rows."""

import torch
import torch.nn.functional as F

from bench.programs.common import Array, Inputs, channels_first, channels_last, vjp


def group_norm(t: Inputs) -> list[Array]:
    return [channels_last(F.silu(F.group_norm(channels_first(t["x"]), 32, t["w"], t["b"])))]


def batch_norm_grad(t: Inputs) -> list[Array]:
    def block(x: Array, w: Array, b: Array) -> Array:
        return channels_last(F.relu(F.batch_norm(channels_first(x), None, None, w, b, training=True)))

    return vjp(block, [t["x"], t["w"], t["b"]], t["dy"])


def distill_grad(t: Inputs) -> list[Array]:
    def loss(student: Array) -> Array:
        p, q = F.log_softmax(t["teacher"].float() / 2, -1), F.log_softmax(student.float() / 2, -1)
        return F.kl_div(q, p, reduction="sum", log_target=True)

    return vjp(loss, [t["student"]])


def dropout_norm(t: Inputs) -> list[Array]:
    return [F.layer_norm(t["skip"] + F.dropout(t["x"], 0.1), [1024], t["w"], t["b"])]


def fp8_quantize(t: Inputs) -> list[Array]:
    g = t["x"].reshape(-1, 56, 128).float()
    scale = g.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    return [(g / scale).to(torch.float8_e4m3fn).view(torch.uint8), scale]


def black_scholes(t: Inputs) -> list[Array]:
    s, k, time = t["s"], t["k"], t["t"]
    spread = 0.3 * time.sqrt()
    d = ((s / k).log() + 0.065 * time) / spread
    strike = k * (-0.02 * time).exp()
    call = s * torch.special.ndtr(d) - strike * torch.special.ndtr(d - spread)
    return [call, call - s + strike]


def image_prepare(t: Inputs) -> list[Array]:
    return [((channels_last(F.avg_pool2d(t["x"].float(), 2)) - t["mean"]) / t["deviation"]).half()]


def clip_norm(t: Inputs) -> list[Array]:
    grads = [t[f"g{i}"] for i in range(len(t))]
    scale = (1 / (torch.stack(torch._foreach_norm(grads)).norm() + 1e-6)).clamp(max=1)
    return list(torch._foreach_mul(grads, scale))
