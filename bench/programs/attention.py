"""Attention and its gradient."""

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from bench.programs.common import Array, Inputs, vjp


def attention_grad(t: Inputs) -> list[Array]:
    def attend(q: Array, k: Array, v: Array) -> Array:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    return vjp(attend, [t["q"], t["k"], t["v"]], t["dy"])


def prepare_attention_capped(t: Inputs) -> Inputs:
    length = t["q"].shape[2]
    return t | {
        "mask": create_block_mask(
            lambda b, h, i, j: (j <= i) & (i - j < length // 2),
            None,
            None,
            length,
            length,
            device=t["q"].device,
        )
    }


def attention_capped(t: Inputs) -> list[Array]:
    return [
        flex_attention(
            t["q"], t["k"], t["v"], lambda s, b, h, i, j: 50 * torch.tanh(s / 50), t["mask"], enable_gqa=True
        )
    ]


def attention_biased(t: Inputs) -> list[Array]:
    return [F.scaled_dot_product_attention(t["q"], t["k"], t["v"], t["bias"])]


def attention_spelled(t: Inputs) -> list[Array]:
    return [torch.matmul(t["q"], t["k"].transpose(-2, -1)).mul(0.125).softmax(dim=-1).matmul(t["v"])]


def attention_spelled__fused(t: Inputs) -> list[Array]:
    return [F.scaled_dot_product_attention(t["q"], t["k"], t["v"])]
