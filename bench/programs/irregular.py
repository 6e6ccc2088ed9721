"""Sorts, selections, scatters, transforms and solves."""

import torch
import torch.nn.functional as F

from bench.programs.common import Array, Inputs


def top_p(t: Inputs) -> list[Array]:
    ranked, order = t["logits"].softmax(-1).sort(-1, descending=True)
    return [torch.where(ranked.cumsum(-1) - ranked < 0.9, ranked, 0), order[:, :1].int()]


def top_k(t: Inputs) -> list[Array]:
    return [t["logits"].topk(50).values.flip(-1)]


def router(t: Inputs) -> list[Array]:
    weights, chosen = t["logits"].softmax(-1).topk(8, sorted=False)
    return [chosen.sum(-1).int(), (weights / weights.sum(-1, keepdim=True)).amax(-1)]


def kmeans(t: Inputs) -> list[Array]:
    x, centres = t["x"], t["centres"]
    nearest = torch.addmm((centres * centres).sum(1), x, centres.T, alpha=-2).argmin(1)
    counts = x.new_zeros(256).index_add(0, nearest, x.new_ones(len(x)))
    return [torch.zeros_like(centres).index_add(0, nearest, x) / counts.clamp(min=1)[:, None]]


def message_passing(t: Inputs) -> list[Array]:
    return [F.relu(torch.zeros_like(t["x"]).index_add(0, t["target"], t["x"][t["source"]] * t["w"][:, None]))]


def histogram(t: Inputs) -> list[Array]:
    bins = (t["x"] * 128 + 512).clamp(0, 1023).int()
    return [bins.new_zeros(1024).index_add(0, bins, torch.ones_like(bins))]


def histogram__histc(t: Inputs) -> list[Array]:
    return [torch.histc((t["x"] * 128 + 512).clamp(0, 1023), 1024, 0, 1024).int()]


def spectrogram(t: Inputs) -> list[Array]:
    power = torch.view_as_real(torch.fft.rfft(t["audio"].unfold(1, 400, 160) * t["window"])).square().sum(-1)
    return [(power @ t["mel"]).clamp(min=1e-10).log10()]


def small_solves(t: Inputs) -> list[Array]:
    a = t["a"]
    return [torch.linalg.solve_ex(a.mT @ a + torch.eye(16, device=a.device), a.mT @ t["b"]).result]
