"""The benchmark graphs, their sizes, and the programs that run them."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Graph:
    name: str
    group: str
    file: str | None = None  # where several workloads share one
    cuda_sizes: dict[str, object] = field(default_factory=dict)  # changes to the file's own
    cpu_sizes: dict[str, object] | None = None  # None: for GPUs only
    has_program: bool = False  # PyTorch runs the one in bench/programs, and JAX nothing
    libraries: Sequence[str] = ("torch", "jax", "mlx")  # the others lack an op that it needs
    skipped_peers: Sequence[str] = ()  # these would take minutes
    is_random: bool = False  # so its outputs cannot be compared
    can_be_captured: bool = True  # by PyTorch, as a CUDA graph
    times_first_result: bool = False

    @property
    def path(self) -> Path:
        return FOLDER / "graphs" / f"{self.file or self.name}.mlxg"

    @property
    def param_names(self) -> list[str]:
        return re.findall(r'param\("(\w+)"', self.path.read_text())

    @property
    def counts_in_means(self) -> bool:
        """Not if its only peer is MLX, whose home is another kind of machine."""
        return "torch" in self.libraries

    def sizes(self, device: str, changes: dict[str, object]) -> dict[str, object]:
        usual = self.cuda_sizes if device == "cuda" else self.cpu_sizes or {}
        return usual | {name: value for name, value in changes.items() if name in self.param_names}

    def suits(self, peer: "Runner") -> bool:
        lacks_program = self.has_program and peer.library == "jax"
        return peer.library in self.libraries and not lacks_program and peer.name not in self.skipped_peers


@dataclass(frozen=True)
class Runner:
    name: str
    title: str
    library: str
    is_tuned: bool = False
    devices: tuple[str, ...] = ("cpu", "cuda")

    @property
    def is_peer(self) -> bool:
        return self.library != "mlxrun"


GRAPHS = {name: Graph(name, **row) for name, row in json.loads((FOLDER / "suite.json").read_text()).items()}

MLXRUN = Runner("mlxrun", "mlxrun", "mlxrun")
MLXRUN_TUNED = Runner("mlxrun_tuned", "mlxrun --tune", "mlxrun", is_tuned=True)
PEERS = [
    Runner("torch_eager", "PyTorch eager", "torch"),
    Runner("torch_compile", "torch.compile", "torch"),
    Runner("torch_autotune", "max-autotune", "torch", is_tuned=True),
    Runner("jax", "jax.jit", "jax"),
    Runner("mlx", "mx.compile", "mlx", devices=("cpu",)),
]
RUNNERS = {runner.name: runner for runner in [MLXRUN, MLXRUN_TUNED, *PEERS]}


def select_graphs(words: list[str], device: str) -> list[Graph]:
    """The graphs that the words name, singly or by group; all of them if there are no words."""
    known = [*dict.fromkeys(graph.group for graph in GRAPHS.values()), *GRAPHS]
    for word in words:
        if word not in known:
            raise BenchError(f"no graph or group is called '{word}'; there are {', '.join(known)}")
    named = [graph for graph in GRAPHS.values() if not words or graph.name in words or graph.group in words]
    chosen = [graph for graph in named if device == "cuda" or graph.cpu_sizes is not None]
    if not chosen:
        raise BenchError(f"{', '.join(words)}: for a GPU only")
    return chosen


def parse_changes(pairs: list[str], graphs: list[Graph]) -> dict[str, object]:
    """NAME=VALUE pairs, each of which must change at least one of the graphs."""
    changes: dict[str, object] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not value or not any(name in graph.param_names for graph in graphs):
            raise BenchError(f"'{pair}' is not NAME=VALUE for a param of the chosen graphs")
        try:
            changes[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            changes[name] = value
    return changes
