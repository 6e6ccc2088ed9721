"""Each graph of this folder as a PyTorch user would write it; bench/programs has the conventions.

No kernel or threshold is tuned on these, so they show what a new graph can expect.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Array = Any
Inputs = dict[str, Any]


def vjp(function: Callable[..., Array], primals: list[Array], cotangent: Array = None) -> list[Array]:
    leaves = [x.detach().requires_grad_() for x in primals]
    with torch.enable_grad():
        value = function(*leaves)
        return [value.detach(), *torch.autograd.grad(value, leaves, cotangent)]


def planar(x: Array) -> Array:
    return x.movedim(-1, 1)


def shifted_windows(t: Inputs, attend: Callable[[Array, Array, Array], Array]) -> list[Array]:
    x = t["x"]
    h = F.layer_norm(x, [192]).roll((-3, -3), (1, 2))
    h = h.reshape(-1, 4, 7, 4, 7, 192).transpose(2, 3).reshape(-1, 16, 49, 192)
    h = attend(*F.linear(h, t["qkv"]).reshape(-1, 16, 49, 3, 6, 32).permute(3, 0, 1, 4, 2, 5))
    h = F.linear(h.transpose(2, 3).flatten(3), t["out"])
    return [x + h.reshape(-1, 4, 4, 7, 7, 192).transpose(2, 3).reshape(x.shape).roll((3, 3), (1, 2))]


def swin_window(t: Inputs) -> list[Array]:
    return shifted_windows(t, lambda q, k, v: ((q * 32**-0.5) @ k.mT + t["bias"]).softmax(-1) @ v)


def swin_window__fused(t: Inputs) -> list[Array]:
    def attend(*heads: Array) -> Array:
        q, k, v = (x.flatten(1, 2) for x in heads)
        return F.scaled_dot_product_attention(q, k, v, t["bias"].reshape(1, 96, 49, 49)).unflatten(1, (16, 6))

    return shifted_windows(t, attend)


def prepare_whisper_stem(t: Inputs) -> Inputs:
    return t | {name: planar(t[name]).contiguous() for name in ["x", "w1", "w2"]}


def whisper_stem(t: Inputs) -> list[Array]:
    h = F.gelu(F.conv1d(t["x"], t["w1"], t["b1"], padding=1))
    return [F.gelu(F.conv1d(h, t["w2"], t["b2"], stride=2, padding=1)).mT + t["places"]]


def conformer_conv(t: Inputs) -> list[Array]:
    h = F.glu(F.linear(F.layer_norm(t["x"], [512], t["w"], t["b"]), t["widen"]))
    h = F.conv1d(h.mT, t["filter"].mT, padding=15, groups=512).mT
    return [t["x"] + F.linear(F.silu(h * t["scale"] + t["shift"]), t["narrow"])]


def squeeze_excite(t: Inputs) -> list[Array]:
    x = planar(t["x"])
    h = F.silu(
        F.conv2d(F.silu(F.conv2d(x, planar(t["widen"]))), planar(t["filter"]), t["b"], padding=2, groups=240)
    )
    gate = F.linear(F.silu(F.linear(h.mean((2, 3)), t["squeeze"])), t["excite"]).sigmoid()
    return [(x + F.conv2d(h * gate[..., None, None], planar(t["narrow"]))).movedim(1, -1)]


def unet_up(t: Inputs) -> list[Array]:
    h = torch.cat([F.interpolate(planar(t["x"]), scale_factor=2), planar(t["skip"])], 1)
    h = F.conv2d(F.silu(F.group_norm(h, 32, t["w"], t["b"])), planar(t["filter"]), padding=1)
    return [h.movedim(1, -1) + t["time"]]


def prepare_dlrm_interaction(t: Inputs) -> Inputs:
    return t | {"pairs": torch.tril_indices(27, 27, -1, device=t["ids"].device)}


def dlrm_interaction(t: Inputs) -> list[Array]:
    bags = F.embedding_bag(t["ids"].flatten(0, 1), t["table"], mode="sum").unflatten(0, (-1, 26))
    features = torch.cat([t["dense"][:, None], bags], 1)
    return [torch.cat([t["dense"], (features @ features.mT)[:, t["pairs"][0], t["pairs"][1]]], 1)]


def contrastive_grad(t: Inputs) -> list[Array]:
    def loss(images: Array, texts: Array) -> Array:
        logits = (F.normalize(images) @ F.normalize(texts).T).float() * 14
        labels = torch.arange(len(images), device=images.device)
        return F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)

    return vjp(loss, [t["images"], t["texts"]])


def lora_grad(t: Inputs) -> list[Array]:
    def layer(x: Array, down: Array, up: Array) -> Array:
        return F.linear(x, t["w"]) + 2 * F.linear(F.linear(x, down), up)

    return vjp(layer, [t["x"], t["down"], t["up"]], t["dy"])


def ssd_chunks(t: Inputs) -> list[Array]:
    x, a, b = t["x"], t["a"].cumsum(-1), t["b"]
    is_seen = torch.ones(64, 64, dtype=torch.bool, device=x.device).tril()
    decay = (a[..., None] - a[..., None, :]).masked_fill(~is_seen, -torch.inf).exp()
    y = torch.einsum("bhcls,bcshp->bclhp", decay * torch.einsum("bcln,bcsn->bcls", t["c"], b)[:, None], x)
    left = (a[..., -1:] - a).exp().permute(0, 2, 3, 1)
    return [y, torch.einsum("bclhp,bcln->bchpn", x * left[..., None], b)]


def focal_loss_grad(t: Inputs) -> list[Array]:
    def loss(logits: Array) -> Array:
        targets = (t["labels"][..., None] == torch.arange(80, device=logits.device)).float()
        p, entropy = logits.sigmoid(), F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        right = p * targets + (1 - p) * (1 - targets)
        return ((0.25 * targets + 0.75 * (1 - targets)) * entropy * (1 - right) ** 2).sum()

    return vjp(loss, [t["logits"]])


def anchor_matching(t: Inputs) -> list[Array]:
    anchors, boxes = t["anchors"], t["boxes"]
    low = torch.maximum(anchors[:, None, :2], boxes[:, :2])
    high = torch.minimum(anchors[:, None, :2] + anchors[:, None, 2:], boxes[:, :2] + boxes[:, 2:])
    sides = (high - low).clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    overlap = shared / ((anchors[:, 2] * anchors[:, 3])[:, None] + boxes[:, 2] * boxes[:, 3] - shared)
    best, matches = overlap.max(1)
    return [best, matches.int(), overlap.amax(0)]


def muon_step(t: Inputs) -> list[Array]:
    m = 0.95 * t["m"] + t["g"]
    x = (m / m.norm(dim=(1, 2), keepdim=True)).to(torch.bfloat16 if m.is_cuda else torch.float32)
    for _ in range(5):
        a = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(a, a, a, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return [t["w"] - 0.02 * x, m]


def volume_render(t: Inputs) -> list[Array]:
    raw, steps = t["raw"], t["steps"]
    alpha = 1 - (-raw[..., 3].relu() * steps).exp()
    weights = alpha * F.pad(1 - alpha + 1e-10, (1, 0), value=1).cumprod(1)[:, :-1]
    return [(weights[..., None] * raw[..., :3].sigmoid()).sum(1), (weights * steps.cumsum(1)).sum(1)]


def prepare_structural_similarity(t: Inputs) -> Inputs:
    return t | {name: planar(t[name]).contiguous() for name in "xy"}


def structural_similarity(t: Inputs) -> list[Array]:
    def blur(z: Array) -> Array:
        return F.conv2d(
            F.conv2d(z, t["window"][:, None, :, None], groups=3), t["window"][:, None, None], groups=3
        )

    x, y = t["x"], t["y"]
    a, b = blur(x), blur(y)
    spread, shared = blur(x * x) - a * a + blur(y * y) - b * b, blur(x * y) - a * b
    each = (2 * a * b + 1e-4) * (2 * shared + 9e-4) / ((a * a + b * b + 1e-4) * (spread.abs() + 9e-4))
    return [each.mean((1, 2, 3))]


def bilinear_warp(t: Inputs) -> list[Array]:
    side = t["x"].shape[1]
    places = torch.arange(side, device=t["x"].device)
    grid = (torch.stack(torch.meshgrid(places, places, indexing="xy"), -1) + t["flow"]) * (2 / (side - 1)) - 1
    return [F.grid_sample(planar(t["x"]), grid, padding_mode="border", align_corners=True).movedim(1, -1)]


MOVES = [(i, j) for i in [-1, 0, 1] for j in [-1, 0, 1]]


def prepare_lattice_boltzmann(t: Inputs) -> Inputs:
    ex, ey = t["f"].new_tensor(MOVES).T[..., None, None]
    return t | {"ex": ex, "ey": ey, "weights": 4 / 9 / 4 ** (ex * ex + ey * ey)}


def lattice_boltzmann(t: Inputs) -> list[Array]:
    f, ex, ey = t["f"], t["ex"], t["ey"]
    for _ in range(2):
        density = f.sum(0)
        ux, uy = (f * ex).sum(0) / density, (f * ey).sum(0) / density
        along = ex * ux + ey * uy
        f = f + 1.2 * (t["weights"] * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2)) - f)
        f = torch.stack([f[k].roll(move, (0, 1)) for k, move in enumerate(MOVES)])
    return [f]


def conjugate_gradient(t: Inputs) -> list[Array]:
    r = p = t["b"]
    x, squares = torch.zeros_like(r), (r * r).sum()
    for _ in range(10):
        wide = F.pad(p, (1, 1, 1, 1))
        q = 4 * p - wide[:-2, 1:-1] - wide[2:, 1:-1] - wide[1:-1, :-2] - wide[1:-1, 2:]
        step = squares / (p * q).sum()
        x, r, before = x + step * p, r - step * q, squares
        squares = (r * r).sum()
        p = r + squares / before * p
    return [x]


def sinkhorn(t: Inputs) -> list[Array]:
    x, y = t["x"], t["y"]
    scores, v = ((x[:, None] - y) ** 2).sum(-1) / -0.5, x.new_zeros(len(y))
    for _ in range(10):
        u = -(scores + v).logsumexp(1)
        v = -(scores + u[:, None]).logsumexp(0)
    return [(scores + u[:, None] + v).exp() @ y]


def gaussian_mixture(t: Inputs) -> list[Array]:
    x, means, precisions = t["x"], t["means"], t["precisions"]
    distances = (x * x) @ precisions.T - 2 * x @ (means * precisions).T + (means * means * precisions).sum(1)
    shares = (t["priors"] + 0.5 * (precisions.log().sum(1) - distances)).softmax(1)
    counts = shares.sum(0)[:, None]
    new_means = shares.T @ x / counts
    return [new_means, shares.T @ (x * x) / counts - new_means**2]


def prepare_fourier_operator(t: Inputs) -> Inputs:
    return t | {"mixing": torch.complex(t["real"], t["imaginary"])}


def fourier_operator(t: Inputs) -> list[Array]:
    x = t["x"]
    spectrum = torch.fft.rfft2(x)
    modes = torch.zeros_like(spectrum)
    modes[:, :, 1:13, 1:13] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, 1:13, 1:13], t["mixing"])
    return [F.gelu(torch.fft.irfft2(modes, s=x.shape[2:]) + F.conv2d(x, t["w"][..., None, None]))]
