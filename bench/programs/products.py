"""Matrix products: dense, quantised and by expert."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

from bench.programs.common import Array, Inputs, vjp


def swiglu_mlp(t: Inputs) -> list[Array]:
    h = F.rms_norm(t["x"], t["norm"].shape, t["norm"], 1e-5)
    return [torch.addmm(t["x"], F.silu(h @ t["gate"].T) * (h @ t["up"].T), t["down"].T)]


def codes_of(t: Inputs, name: str) -> Array:
    shifts = torch.arange(0, 32, 4, device=t["x"].device, dtype=torch.int32)
    return ((t[f"{name}_weight"][..., None] >> shifts) & 15).reshape(*t[f"{name}_scales"].shape, 64)


def gated(x: Array, linear: Callable[[str, Array], Array]) -> list[Array]:
    return [x + linear("down", F.silu(linear("gate", x)) * linear("up", x))]


def q4_mlp(t: Inputs) -> list[Array]:
    def linear(name: str, x: Array) -> Array:
        w = codes_of(t, name).to(x.dtype) * t[f"{name}_scales"][..., None] + t[f"{name}_biases"][..., None]
        return x @ w.flatten(1).T

    return gated(t["x"], linear)


def prepare_q4_mlp__int4(t: Inputs) -> Inputs:
    ready = {"x": t["x"]}
    for name in ["gate", "up", "down"]:
        codes, scales = codes_of(t, name).flatten(1), t[f"{name}_scales"]
        if codes.is_cuda:
            ready[name] = torch._convert_weight_to_int4pack(
                (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8), 8
            )
        else:
            ready[name] = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
        ready[f"{name}_scales"] = (
            torch.stack([scales, t[f"{name}_biases"] + 8 * scales], -1).transpose(0, 1).contiguous()
        )
    return ready


def q4_mlp__int4(t: Inputs) -> list[Array]:
    product = torch._weight_int4pack_mm if t["x"].is_cuda else torch._weight_int4pack_mm_for_cpu
    return gated(t["x"], lambda name, x: product(x, t[name], 64, t[f"{name}_scales"]))


def experts(t: Inputs) -> list[Array]:
    expert, order = t["chosen"].flatten().sort(stable=True)
    ends = torch.searchsorted(
        expert, torch.arange(len(t["gate"]), device=expert.device, dtype=expert.dtype), right=True
    ).int()

    def apply(h: Array, w: Array) -> Array:
        return torch._grouped_mm(h, w.transpose(1, 2), offs=ends)

    h = t["x"][order // 8]
    h = apply(F.silu(apply(h, t["gate"])) * apply(h, t["up"]), t["down"])
    back = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=order.device))
    return [(h[back].reshape(len(t["x"]), 8, -1) * t["weights"][..., None]).sum(1)]


def fp8_linear(t: Inputs) -> list[Array]:
    a, b = t["a"].view(torch.float8_e4m3fn), t["b"].view(torch.float8_e4m3fn)
    return [torch._scaled_mm(a, b.T, t["rows"], t["columns"], out_dtype=torch.bfloat16)]


def head_loss_grad(t: Inputs) -> list[Array]:
    return vjp(lambda x, w: F.cross_entropy((x @ w.T).float(), t["labels"].long()), [t["x"], t["w"]])


def narrow_mlp(t: Inputs) -> list[Array]:
    h = t["x"]
    for i in range(4):
        h = F.relu(F.linear(h, t[f"w{i}"], t[f"b{i}"]))
    return [torch.sigmoid(h @ t["last"].T)]


def retrieval(t: Inputs) -> list[Array]:
    return [(t["queries"] @ t["table"].T).amax(1)]
