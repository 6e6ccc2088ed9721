"""The cases. Each family takes the number of elements that its largest array should have."""

import itertools
import math
from collections.abc import Callable, Iterator

from bench.survey.axes import along_axes
from bench.survey.case import FLOATS, NUMBERS, SINGLES, Case, Input, Row, filled, used, with_gradient


def several_axes(size: int) -> Iterator[Case]:
    layouts = [
        ((-1, 64, 28, 28), (0, 2, 3)),
        ((-1, 28, 28, 64), (1, 2)),
        ((-1, 37, 7, 7), (2, 3)),
        ((8, -1, 32, 10), (1, 3)),
        ((-1, 5, 30, 3), (0, 2)),
        ((4, -1, 11, 2), (0, 1, 2, 3)),
    ]
    for (shape, axes), dtype in itertools.product(layouts, SINGLES):
        x = {"x": Input(filled(shape, size), dtype)}
        yield Case("reductions", f"max over {axes}", x, f"x.max({axes})", f"x.amax({axes})")
        mlx = f"(x - x.mean({axes}, keepdims=True)) * mx.rsqrt(x.var({axes}, keepdims=True) + 1e-5)"
        torch = (
            f"(x - x.mean({axes}, keepdim=True)) * (x.var({axes}, correction=0, keepdim=True) + 1e-5).rsqrt()"
        )
        yield from with_gradient(Case("reductions", f"standardise over {axes}", x, mlx, torch))


def elementwise(size: int) -> Iterator[Case]:
    same = "exp expm1 log log1p sqrt rsqrt sin tan tanh sinh arctan arcsin arcsinh erf erfinv sigmoid round"
    rows: list[Row] = [(f, f"mx.{f}(x)", f"torch.{f}(x)", FLOATS, f != "round") for f in same.split()]
    rows += [
        (f, f"nn.{f}(x)", f"F.{f}(x)", FLOATS, True) for f in ["gelu", "silu", "softplus", "elu", "mish"]
    ]
    rows += [
        (f, f"mx.{f}(x, y)", f"torch.{f}(x, y)", FLOATS, True) for f in ["arctan2", "logaddexp", "maximum"]
    ]
    rows += [(f"x {op} y", f"x {op} (y + 1)", f"x {op} (y + 1)", NUMBERS, False) for op in ["//", "%", "<"]]
    rows += [("power", "mx.abs(x) ** y", "x.abs() ** y", FLOATS, True)]
    rows += [
        (f"astype {t}", f"x.astype(mx.{t})", f"x.to(torch.{t})", NUMBERS, False)
        for t in ["int16", "complex64"]
    ]
    rows += [("normal", "x + mx.random.normal(x.shape, x.dtype)", "x + torch.randn_like(x)", SINGLES, False)]
    rows += [("dropout", "x * mx.random.bernoulli(0.9, x.shape) / 0.9", "F.dropout(x, 0.1)", SINGLES, False)]
    for title, mlx, torch, types, has_gradient in rows:
        for dtype in dict.fromkeys(types):
            x = Input((size + 1,), dtype)
            case = Case("elementwise", title, used(mlx, {"x": x, "y": x}), mlx, torch)
            yield from with_gradient(case, has_gradient and dtype in SINGLES)


def broadcasts(size: int) -> Iterator[Case]:
    layouts = [
        ((-1, 3), (0, 1)),
        ((-1, 3), (1, 0)),
        ((-1, 5), (1, 0)),
        ((-1, 7), (0, 1)),
        ((-1, 1001), (1, 0)),
        ((-1, 64, 7, 7), (0, 1, 0, 0)),
        ((-1, 31, 17), (1, 0, 1)),
        ((-1, 3, 224, 224), (0, 1, 0, 0)),
    ]
    for (open_shape, kept), dtype in itertools.product(layouts, [*SINGLES, "uint8"]):
        shape = filled(open_shape, size)
        small = tuple(n if keeps else 1 for n, keeps in zip(shape, kept))
        inputs = {"x": Input(shape, dtype), "y": Input(small, dtype)}
        yield from with_gradient(Case("broadcasts", f"times {list(small)}", inputs, "x * y", "x * y"))


def layouts(size: int) -> Iterator[Case]:
    orders = [
        ((-1, 1001), (1, 0)),
        ((-1, 3, 224, 224), (0, 2, 3, 1)),
        ((-1, 224, 224, 3), (0, 3, 1, 2)),
        ((-1, 197, 12, 64), (0, 2, 1, 3)),
        ((-1, 7, 7), (0, 2, 1)),
        ((-1, 49, 96), (0, 2, 1)),
        ((-1, 16, 2, 2, 32, 32), (0, 1, 4, 2, 5, 3)),
        ((9, -1, 11, 13), (3, 2, 1, 0)),
        ((-1, 8, 1024), (0, 2, 1)),
        ((-1, 1024, 8), (0, 2, 1)),
    ]
    for (shape, order), dtype in itertools.product(orders, [*SINGLES, "uint8"]):
        x = {"x": Input(filled(shape, size), dtype)}
        yield Case("moves", f"transpose {order}", x, f"x.transpose({order})", f"x.permute({order})")
    rows = [
        ("pad", "mx.pad(x, [(0, 0), (1, 2), (3, 1)])", "F.pad(x, (3, 1, 1, 2))"),
        ("pad edge", "mx.pad(x, [(0, 0), (1, 2), (3, 1)], 'edge')", "F.pad(x, (3, 1, 1, 2), 'replicate')"),
        ("tile", "mx.tile(x, (1, 1, 2))", "x.tile(1, 1, 2)"),
        ("tril", "mx.tril(x)", "x.tril()"),
        ("diagonal", "x.diagonal(0, 1, 2)", "x.diagonal(0, 1, 2)"),
    ]
    for (title, mlx, torch), (side, dtype) in itertools.product(rows, [(5, "float32"), (223, "bfloat16")]):
        yield from with_gradient(
            Case("moves", title, {"x": Input(filled((-1, side, side), size), dtype)}, mlx, torch)
        )


def norms(size: int) -> Iterator[Case]:
    for width, dtype in zip([6, 48, 100, 1001, 5120, 40000], itertools.cycle(SINGLES)):
        shape = filled((-1, width), size)
        x, row = Input(shape, dtype), Input((width,), dtype)
        inputs = {"x": x, "w": row, "b": row, "i": Input(shape[:1], "int64", width)}
        for title, mlx, torch in [
            ("layer_norm", "mx.fast.layer_norm(x, w, b, 1e-5)", "F.layer_norm(x, w.shape, w, b)"),
            ("rms_norm", "mx.fast.rms_norm(x, w, 1e-5)", "F.rms_norm(x, w.shape, w, 1e-5)"),
            ("cross_entropy", "nn.losses.cross_entropy(x, i)", "F.cross_entropy(x, i, reduction='none')"),
        ]:
            yield from with_gradient(Case("norms", title, used(mlx, inputs), mlx, torch))


def products(size: int) -> Iterator[Case]:
    sides = [
        (1, -1, 3, 3),
        (1, -1, 64, 5),
        (1, 17, -1, 9),
        (1, 1, -1, 1),
        (1, -1, 1001, 1),
        (1, 1, 1001, -1),
        (1, -1, 1001, 257),
        (-1, 3, 3, 3),
        (-1, 4, 4, 1),
        (-1, 16, 16, 16),
        (-1, 49, 32, 49),
        (-1, 1, 128, 200),
        (-1, 197, 197, 64),
    ]
    for (b, m, k, n), dtype in itertools.product(sides, [*SINGLES, "float64"]):
        whole = size // max(-b * m * k, -b * k * n)
        b, m, k, n = (whole if extent < 0 else extent for extent in (b, m, k, n))
        inputs = {"x": Input((b, m, k), dtype), "y": Input((b, k, n), dtype)}
        yield from with_gradient(
            Case("products", f"matmul by {n}", inputs, "x @ y", "x @ y", 2 * b * m * k * n), dtype in SINGLES
        )


def convolutions(size: int) -> Iterator[Case]:
    # The input's shape; filters, taps, stride, dilation and groups.
    forms = [
        ((-1, 224, 224, 3), 32, 3, 2, 1, 1),
        ((-1, 224, 224, 3), 192, 16, 16, 1, 1),
        ((-1, 56, 56, 64), 64, 3, 1, 1, 1),
        ((-1, 28, 28, 130), 50, 1, 1, 1, 1),
        ((-1, 28, 28, 128), 256, 1, 2, 1, 1),
        ((-1, 56, 56, 96), 96, 3, 1, 1, 96),
        ((-1, 57, 57, 72), 72, 5, 2, 1, 72),
        ((-1, 14, 14, 384), 384, 7, 1, 1, 384),
        ((-1, 56, 56, 128), 128, 3, 1, 1, 32),
        ((-1, 33, 33, 64), 64, 3, 1, 6, 1),
        ((-1, 256, 256, 1), 1, 5, 1, 1, 1),
        ((-1, 256, 256, 3), 3, 11, 1, 1, 3),
        ((-1, 128, 128, 32), 3, 3, 1, 1, 1),
        ((-1, 16000, 1), 8, 10, 5, 1, 1),
        ((-1, 1000, 80), 96, 3, 1, 1, 1),
        ((-1, 500, 256), 256, 31, 1, 1, 256),
        ((-1, 20000, 1), 1, 129, 1, 1, 1),
        ((-1, 16, 32, 32, 16), 16, 3, 1, 1, 1),
    ]
    for (open_shape, filters, taps, stride, dilation, groups), dtype in itertools.product(forms, SINGLES):
        shape = filled(open_shape, size)
        axes = len(shape) - 2
        w = Input((filters, *[taps] * axes, shape[-1] // groups), dtype)
        options = f"stride={stride}, padding={0 if stride == taps else taps // 2 * dilation}, dilation={dilation}, groups={groups}"
        torch = f"F.conv{axes}d(x.movedim(-1, 1), w.movedim(-1, 1), {options}).movedim(1, -1)"
        operations = 2 * math.prod(shape[:-1]) / stride**axes * math.prod(w.shape)
        title = f"conv {list(w.shape)} stride {stride}"
        yield from with_gradient(
            Case(
                "convolutions",
                title,
                {"x": Input(shape, dtype), "w": w},
                f"mx.conv{axes}d(x, w, {options})",
                torch,
                operations,
            )
        )
    for (filters, taps), dtype in itertools.product([(32, 2), (16, 3), (3, 4)], SINGLES):
        inputs = {
            "x": Input(filled((-1, 64, 64, 64), size // 2), dtype),
            "w": Input((filters, taps, taps, 64), dtype),
        }
        torch = "F.conv_transpose2d(x.movedim(-1, 1), w.permute(3, 0, 1, 2), stride=2).movedim(1, -1)"
        yield from with_gradient(
            Case(
                "convolutions",
                f"transposed conv {filters} by {taps}",
                inputs,
                "mx.conv_transpose2d(x, w, stride=2)",
                torch,
            )
        )


def pools(size: int) -> Iterator[Case]:
    rows = [
        (f"{ours}Pool2d({sizes})", f"{ours.lower()}_pool2d(@, {sizes})")
        for ours in ["Max", "Avg"]
        for sizes in ["2, 2", "3, 2, 1", "5, 1, 2"]
    ]
    rows += [
        (f"Upsample(2, '{ours}')", f"interpolate(@, scale_factor=2, mode='{theirs}')")
        for ours, theirs in [("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic")]
    ]
    for (layer, call), (shape, dtype) in itertools.product(
        rows, [((-1, 56, 56, 64), "bfloat16"), ((-1, 111, 111, 3), "float32")]
    ):
        x = {"x": Input(filled(shape, size // 4 if "Up" in layer else size), dtype)}
        torch = f"F.{call.replace('@', 'x.movedim(-1, 1)')}.movedim(1, -1)"
        yield from with_gradient(Case("pools", layer, x, f"nn.{layer}(x)", torch))


def attention(size: int) -> Iterator[Case]:
    forms = [
        (49, 49, 32, False),
        (197, 197, 64, False),
        (1000, 1000, 80, True),
        (1, 3001, 128, False),
        (1024, 77, 40, False),
        (8, 8, 16, False),
    ]
    for (queries, keys, width, is_causal), dtype in itertools.product(forms, SINGLES):
        batch = max(size // 4 // (4 * max(queries, keys) * width), 1)
        k = Input((batch, 4, keys, width), dtype)
        inputs = {"q": Input((batch, 4, queries, width), dtype), "k": k, "v": k}
        mlx = f"mx.fast.scaled_dot_product_attention(q, k, v, scale=0.1, mask={'causal' if is_causal else None!r})"
        torch = f"F.scaled_dot_product_attention(q, k, v, scale=0.1, is_causal={is_causal})"
        operations = 4 * batch * 4 * queries * keys * width / (1 + is_causal)
        yield from with_gradient(Case("attention", f"attention to {keys}", inputs, mlx, torch, operations))


def linear_algebra(size: int) -> Iterator[Case]:
    definite = "(x @ x.swapaxes(1, 2) + # * {}.eye(#{}))"
    rows = [
        ("inv", "mx.linalg.inv(x)", "torch.linalg.inv_ex(x).inverse"),
        ("solve", "mx.linalg.solve(x, x[..., :2] + 1)", "torch.linalg.solve_ex(x, x[..., :2] + 1).result"),
        ("det", "mx.linalg.det(x)", "torch.linalg.det(x)"),
        (
            "cholesky",
            f"mx.linalg.cholesky({definite.format('mx', '')})",
            f"torch.linalg.cholesky_ex({definite.format('torch', ', device=x.device')}).L",
        ),
        ("qr", "mx.linalg.qr(x)[1]", "torch.linalg.qr(x, 'r').R"),
        ("singular values", "mx.linalg.svd(x, compute_uv=False)", "torch.linalg.svdvals(x)"),
        ("eigh", "mx.linalg.eigh(x)[1]", "torch.linalg.eigh(x).eigenvectors"),
    ]
    for (title, mlx, torch), side in itertools.product(rows, [3, 17, 100, 301]):
        x = {"x": Input(filled((-1, side, side), size // 128), "float32")}
        yield Case("linalg", title, x, mlx.replace("#", str(side)), torch.replace("#", str(side)))


def all_cases(size: int) -> list[Case]:
    families: list[Callable[[int], Iterator[Case]]] = [
        along_axes,
        several_axes,
        elementwise,
        broadcasts,
        layouts,
        norms,
        products,
        convolutions,
        pools,
        attention,
        linear_algebra,
    ]
    return [case for family in families for case in family(size)]
