"""One expression to time, as MLX and as PyTorch write it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

Shape = tuple[int, ...]
# A title, MLX, PyTorch, the types, and whether there is a gradient.
Row = tuple[str, str, str, list[str], bool]

FLOATS = ["float32", "bfloat16", "float32", "float16", "float64"]
NUMBERS = ["float32", "bfloat16", "int32", "float16", "uint8", "float64", "int64"]
SINGLES = ["float32", "bfloat16"]


@dataclass(frozen=True)
class Input:
    shape: Shape
    dtype: str
    limit: int = 0  # it holds indices below this

    @property
    def is_real(self) -> bool:
        return "float" in self.dtype

    @property
    def range(self) -> tuple[float, float] | None:
        """Of uniform values. Floats are normal."""
        return None if self.is_real else (0, self.limit or (2 if self.dtype == "bool" else 100))

    def declaration(self, name: str) -> str:
        values = f"uniform={list(self.range)}" if self.range else "normal=1.0"
        return f'{name} = input("{name}", "{self.dtype}", {list(self.shape)}, {values})\n'


@dataclass(frozen=True)
class Case:
    family: str
    title: str
    inputs: dict[str, Input]
    mlx: str
    torch: str
    operations: float = 0  # of products
    is_gradient: bool = False

    @property
    def name(self) -> str:
        first = next(iter(self.inputs.values()))
        return f"{'grad ' * self.is_gradient}{self.title} {first.dtype}{list(first.shape)}"

    @property
    def primals(self) -> list[str]:
        return [name for name, x in self.inputs.items() if x.is_real]

    def gradient(self) -> "Case":
        """The value, and the gradient for every input that has one."""
        return replace(self, is_gradient=True, operations=3 * self.operations)

    def graph(self) -> str:
        text = "".join(x.declaration(name) for name, x in self.inputs.items())
        if not self.is_gradient:
            return f'{text}output("out", {self.mlx})\n'
        primals = ", ".join(self.primals)
        return (
            f"{text}f = lambda {primals}: {self.mlx}\n"
            f'output("out", out := f({primals}))\n'
            'cotangent = input("cotangent", out.dtype, out.shape, normal=1.0)\n'
            f"for k, gradient in enumerate(mx.vjp(f, [{primals}], [cotangent])[1]):\n"
            '    output(f"gradient{k}", gradient)\n'
        )


def filled(shape: Shape, elements: int) -> Shape:
    """With an extent in the place of -1 that makes about this many elements."""
    return tuple(max(elements // -math.prod(shape), 1) if n < 0 else n for n in shape)


def with_gradient(case: Case, has_gradient: bool = True) -> Iterator[Case]:
    yield case
    if has_gradient and case.primals:
        yield case.gradient()


def used(text: str, inputs: dict[str, Input]) -> dict[str, Input]:
    names = compile(text, "case", "eval").co_names
    return {name: x for name, x in inputs.items() if name in names}
