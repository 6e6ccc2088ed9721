"""Each graph of this folder as a PyTorch user would write it; bench/programs has the conventions.

No kernel or threshold is tuned on these, so they show what a new graph can expect.
"""

from typing import Any

import torch
import torch.nn.functional as F

Array = Any
Inputs = dict[str, Any]


def masked_word_head(t: Inputs) -> list[Array]:
    x = t["x"]
    h = F.gelu(F.linear(x[torch.arange(len(x), device=x.device)[:, None], t["places"]], t["dense"]))
    logits = F.linear(F.layer_norm(h, [768], eps=1e-12), t["table"], t["bias"])
    losses = F.cross_entropy(logits.flatten(0, 1).float(), t["words"].flatten().long(), reduction="none")
    return [losses.view_as(t["words"])]


def gemma_feedforward(t: Inputs) -> list[Array]:
    gate, up = F.linear(F.rms_norm(t["x"], [2304], 1 + t["before"], 1e-6), t["gate_up"]).chunk(2, -1)
    h = F.linear(F.gelu(gate, approximate="tanh") * up, t["down"])
    return [t["x"] + F.rms_norm(h, [2304], 1 + t["after"], 1e-6)]


def patch_merging(t: Inputs) -> list[Array]:
    x = t["x"]
    h = torch.cat([x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]], -1)
    x = F.linear(F.layer_norm(h, [384]), t["merge"])
    return [x + F.linear(F.gelu(F.linear(F.layer_norm(x, [192]), t["up"])), t["down"])]


def sentence_pooling(t: Inputs) -> list[Array]:
    mask = (torch.arange(256, device=t["x"].device) < t["lengths"])[..., None]
    unit = F.normalize((t["x"].float() * mask).sum(1) / t["lengths"], dim=-1)
    return [F.linear(20 * unit, t["labels"]).softmax(-1)]


def click_model(t: Inputs) -> list[Array]:
    e = F.embedding(t["ids"], t["table"])
    pairs = 0.5 * (e.sum(1).square() - e.square().sum(1)).sum(-1)
    deep = F.linear(e.flatten(1), t["first"]).relu() @ t["last"]
    return [(t["linear"][t["ids"]].sum(1) + pairs + deep).sigmoid()]


def mask_decoder(t: Inputs) -> list[Array]:
    h = F.conv_transpose2d(t["x"].movedim(-1, 1), t["first"].movedim(-1, 0), stride=2)
    h = F.gelu(F.layer_norm(h.movedim(1, -1), [64], eps=1e-6)).movedim(-1, 1)
    h = F.gelu(F.conv_transpose2d(h, t["second"].movedim(-1, 0), stride=2))
    return [(t["weights"] @ h.flatten(2)).unflatten(2, (256, 256))]


def style_transfer(t: Inputs) -> list[Array]:
    def gram(x: Array) -> Array:
        rows = x.flatten(2)
        return rows @ rows.mT / rows.shape[-1]

    variance, mean = torch.var_mean(t["style"], (2, 3), correction=0, keepdim=True)
    y = F.instance_norm(t["content"]) * (variance + 1e-5).sqrt() + mean
    return [y, F.mse_loss(gram(y), gram(t["style"]))]


def guided_sampling(t: Inputs) -> list[Array]:
    def spread(p: Array) -> Array:
        return p.std((1, 2, 3, 4), correction=0, keepdim=True)

    (plain, text), now, later = t["predictions"], t["now"], t["later"]
    noise = plain + 7.5 * (text - plain)
    noise = 0.7 * noise * spread(text) / spread(noise) + 0.3 * noise
    clean = ((t["x"] - (1 - now).sqrt() * noise) / now.sqrt()).clamp(-3, 3)
    return [later.sqrt() * clean + (1 - later).sqrt() * noise]


def triplet_loss_grad(t: Inputs) -> list[Array]:
    x, same = t["x"].detach().requires_grad_(), t["labels"][:, None] == t["labels"]
    with torch.enable_grad():
        unit = F.normalize(x, dim=-1)
        distances = 2 - 2 * (unit @ unit.T)
        loss = F.relu(
            distances.masked_fill(~same, 0).amax(1) - distances.masked_fill(same, 4).amin(1) + 0.2
        ).mean()
        return [loss.detach(), *torch.autograd.grad(loss, x)]


def prepare_speech_features(t: Inputs) -> Inputs:
    return {name: x.mT.contiguous() for name, x in t.items()}


def speech_features(t: Inputs) -> list[Array]:
    h = F.gelu(F.group_norm(F.conv1d(t["x"], t["first"], stride=5), 512))
    for i in range(2):
        h = F.gelu(F.conv1d(h, t[f"w{i}"], stride=2))
    return [h.mT]


def radiance_field(t: Inputs) -> list[Array]:
    points = t["points"]
    angles = (points[:, None] * 2.0 ** torch.arange(10, device=points.device)[:, None]).flatten(1)
    code = torch.cat([points, angles.sin(), angles.cos()], -1).to(t["w0"].dtype)
    h = F.linear(F.linear(code, t["w0"]).relu(), t["w1"]).relu()
    h = F.linear(torch.cat([h, code], -1), t["w2"]).relu()
    return [F.softplus(F.linear(h, t["to_density"])), F.linear(h, t["to_colour"]).sigmoid()]


def cbam_attention(t: Inputs) -> list[Array]:
    def mlp(h: Array) -> Array:
        return F.linear(F.linear(h, t["down"]).relu(), t["up"])

    x = t["x"].movedim(-1, 1)
    x = x * (mlp(x.mean((2, 3))) + mlp(x.amax((2, 3)))).sigmoid()[..., None, None]
    gates = F.conv2d(torch.stack([x.mean(1), x.amax(1)], 1), t["filter"].movedim(-1, 1), padding=3)
    return [(x * gates.sigmoid()).movedim(1, -1)]


def power_iteration(t: Inputs) -> list[Array]:
    x, v = t["x"] - t["x"].mean(0), t["v"]
    for _ in range(5):
        v = F.normalize(x.T @ (x @ v), dim=0)
    return [v, x @ v]


def ising_sweeps(t: Inputs) -> list[Array]:
    def alignment(s: Array) -> Array:
        return s * (s.roll(1, 0) + s.roll(-1, 0) + s.roll(1, 1) + s.roll(-1, 1))

    spins = torch.where(t["start"] < 0.5, 1, -1).to(torch.int8)
    places = torch.arange(len(spins), device=spins.device)
    for turn in range(4):
        is_due = (places[:, None] + places) % 2 == turn % 2
        spins = torch.where(
            is_due & (t["chances"][turn // 2] < torch.exp(-0.88 * alignment(spins))), -spins, spins
        )
    return [spins, -alignment(spins).float().mean() / 2]


def reaction_diffusion(t: Inputs) -> list[Array]:
    def laplacian(f: Array) -> Array:
        p = F.pad(f[None], (1, 1, 1, 1), mode="replicate")[0]
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * f

    u, v = t["u"], t["v"]
    for _ in range(4):
        reaction = u * v * v
        u, v = (
            u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
            v + 0.08 * laplacian(v) + reaction - 0.1 * v,
        )
    return [u, v]


def binomial_tree(t: Inputs) -> list[Array]:
    up = torch.exp(t["volatility"] * 24**-0.5)
    chance = (1.001 - 1 / up) / (up - 1 / up)
    prices = t["spot"] * up ** (2 * torch.arange(25, device=up.device) - 24)
    values = F.relu(t["strike"] - prices)
    for _ in range(24):
        prices = prices[:, :-1] * up
        values = torch.maximum(
            (chance * values[:, 1:] + (1 - chance) * values[:, :-1]) / 1.001, t["strike"] - prices
        )
    return [values[:, 0]]


def page_rank(t: Inputs) -> list[Array]:
    ranks = t["ranks"]
    for _ in range(4):
        before, ranks = ranks, 0.15 + 0.85 * (ranks / t["degrees"])[t["sources"]].sum(1)
        ranks = ranks / ranks.mean()
    return [ranks, (ranks - before).abs().sum()]


def nearest_station(t: Inputs) -> list[Array]:
    places, stations = t["places"][:, None], t["stations"]
    north, east = ((places - stations) / 2).sin().square().unbind(-1)
    distances = 12742 * (north + places[..., 0].cos() * stations[:, 0].cos() * east).sqrt().asin()
    return [distances.amin(1), (distances < 1000).sum(1)]


def wavelet_denoising(t: Inputs) -> list[Array]:
    def mix(a: Array, b: Array, c: Array, d: Array) -> list[Array]:
        return [(a + b + c + d) / 2, (a - b + c - d) / 2, (a + b - c - d) / 2, (a - b - c + d) / 2]

    def denoise(x: Array, levels: int) -> Array:
        if not levels:
            return x
        smooth, *details = mix(x[:, 0::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 0::2], x[:, 1::2, 1::2])
        a, b, c, d = mix(denoise(smooth, levels - 1), *(F.softshrink(band, 0.5) for band in details))
        return torch.stack([torch.stack([a, b], -1), torch.stack([c, d], -1)], 2).view_as(x)

    return [denoise(t["x"], 3)]


def ray_casting(t: Inputs) -> list[Array]:
    rays, centres, radii = F.normalize(t["rays"], dim=-1), t["centres"], t["radii"]
    along = (rays[:, None] * centres).sum(-1)
    inside = along * along - centres.square().sum(-1) + radii * radii
    depth, first = torch.where((inside > 0) & (along > 0), along - inside.relu().sqrt(), 1000).min(1)
    normals = (rays * depth[:, None] - centres[first]) / radii[first][:, None]
    return [torch.where(depth[:, None] < 1000, t["colours"][first] * normals[:, 1:2].relu(), 0.1)]
