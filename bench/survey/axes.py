"""The ops that work along one axis."""

from collections.abc import Iterator

from bench.survey.case import FLOATS, NUMBERS, Case, Input, Row, Shape, filled, used, with_gradient

# A shape and an axis.
ALONG: list[tuple[Shape, int]] = [
    ((-1,), 0),
    ((-1, 3), 1),
    ((-1, 3), 0),
    ((-1, 33), 1),
    ((-1, 1001), 1),
    ((-1, 1001), 0),
    ((7, -1), 1),
    ((5, -1), 0),
    ((-1, 17, 50), 1),
    ((16, -1, 7, 9), 1),
    ((3, -1, 5, 4, 6), 2),
    ((-1, 50257), 1),
]

# `@` is the axis and `#` its extent.
REDUCTIONS: list[Row] = [
    ("sum", "x.sum(@)", "x.sum(@)", NUMBERS, True),
    ("max", "x.max(@)", "x.amax(@)", NUMBERS, True),
    ("prod", "x.prod(@)", "x.prod(@)", FLOATS, False),
    ("argmax", "x.argmax(@)", "x.argmax(@)", NUMBERS, False),
    ("any", "(x > 3).any(@)", "(x > 3).any(@)", NUMBERS, False),
    ("var", "x.var(@)", "x.var(@, correction=0)", FLOATS, True),
    ("logsumexp", "x.logsumexp(@)", "x.logsumexp(@)", FLOATS, True),
    ("softmax", "mx.softmax(x, @)", "x.softmax(@)", FLOATS, True),
    ("log_softmax", "nn.log_softmax(x, @)", "x.log_softmax(@)", FLOATS, True),
    ("normalize", "x / mx.linalg.norm(x, axis=@, keepdims=True)", "F.normalize(x, dim=@)", FLOATS, True),
]
SCANS: list[Row] = [
    ("cumsum", "x.cumsum(@)", "x.cumsum(@)", NUMBERS, True),
    ("cummax", "x.cummax(@)", "x.cummax(@).values", NUMBERS, False),
    ("logcumsumexp", "mx.logcumsumexp(x, @)", "x.logcumsumexp(@)", FLOATS, True),
]
SORTS: list[Row] = [
    ("sort", "mx.sort(x, @)", "x.sort(@).values", NUMBERS, True),
    ("argsort", "mx.argsort(x, @)", "x.argsort(dim=@, stable=True)", NUMBERS, False),
    ("topk", "mx.topk(x, min(# - 1, 20), @)", "x.topk(min(# - 1, 20), @).values", NUMBERS, True),
    ("median", "mx.median(x, @)", "x.median(@).values", FLOATS, False),
]
MOVES: list[Row] = [
    ("flip", "mx.flip(x, @)", "x.flip(@)", NUMBERS, False),
    ("roll", "mx.roll(x, 1, @)", "x.roll(1, @)", NUMBERS, True),
    ("concatenate", "mx.concatenate([x, y], @)", "torch.cat([x, y], @)", NUMBERS, True),
    ("stack", "mx.stack([x, y], @ + 1)", "torch.stack([x, y], @ + 1)", NUMBERS, False),
    ("repeat", "mx.repeat(x, 3, @)", "x.repeat_interleave(3, @)", NUMBERS, True),
    (
        "every other",
        "x[(slice(None),) * @ + (slice(1, None, 2),)]",
        "x[(slice(None),) * @ + (slice(1, None, 2),)]",
        NUMBERS,
        True,
    ),
    (
        "move last",
        "mx.moveaxis(x, @, -1 if @ < x.ndim - 1 else 0)",
        "x.movedim(@, -1 if @ < x.ndim - 1 else 0)",
        NUMBERS,
        False,
    ),
]
# `i` has the shape of x, and `j` the extent of the axis.
INDEXING: list[Row] = [
    ("take", "mx.take(x, j, @)", "x.index_select(@, j)", NUMBERS, True),
    ("take_along_axis", "mx.take_along_axis(x, i, @)", "x.gather(@, i)", NUMBERS, True),
    ("put_along_axis", "mx.put_along_axis(x, i, y, @)", "x.scatter(@, i, y)", NUMBERS, False),
    ("index_add", "x.at[(slice(None),) * @ + (j,)].add(y)", "x.index_add(@, j, y)", NUMBERS, False),
]
TRANSFORMS: list[Row] = [
    ("rfft", "mx.abs(mx.fft.rfft(x, axis=@))", "torch.fft.rfft(x, dim=@).abs()", ["float32"], True),
    ("fft", "mx.fft.fft(x, axis=@)", "torch.fft.fft(x, dim=@)", ["float32"], False),
]


def cases_of(family: str, rows: list[Row], size: int) -> Iterator[Case]:
    for turn, (title, ours, theirs, types, has_gradient) in enumerate(rows):
        for place, (open_shape, axis) in enumerate(ALONG):
            shape, dtype = filled(open_shape, size), types[(turn + place) % len(types)]
            n = shape[axis]
            mlx, torch = (text.replace("@", str(axis)).replace("#", str(n)) for text in (ours, theirs))
            x = Input(shape, dtype)
            inputs = {"x": x, "y": x, "i": Input(shape, "int64", n), "j": Input((n,), "int64", n)}
            case = Case(family, f"{title} along {axis}", used(mlx, inputs), mlx, torch)
            yield from with_gradient(case, has_gradient)


def along_axes(size: int) -> Iterator[Case]:
    tables = {
        "reductions": REDUCTIONS,
        "scans": SCANS,
        "sorts": SORTS,
        "moves": MOVES,
        "indexing": INDEXING,
        "fft": TRANSFORMS,
    }
    for family, rows in tables.items():
        yield from cases_of(family, rows, size)
