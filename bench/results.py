"""What one kind of measurement gave on one machine, as it is saved."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench.suite import GRAPHS, MLXRUN, PEERS, BenchError, Runner

Row = dict[str, float]


@dataclass
class Results:
    kind: str
    device: str
    hardware: str = ""
    versions: list[str] = field(default_factory=list)
    is_one_run: bool = True
    changed_sizes: dict[str, object] = field(default_factory=dict)
    ms: dict[str, Row] = field(default_factory=dict)  # by row and column of the table

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text()))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.device}-{self.kind}.json").write_text(json.dumps(asdict(self), indent=1) + "\n")

    def record(self, row: str, column: str, ms: float) -> None:
        self.ms.setdefault(row, {})[column] = float(f"{ms:.5g}")

    def describe_machine(self, report: dict[str, Any]) -> None:
        """Takes the hardware, and mlxrun's version, from one of its reports."""
        threads = f", {report['hardware']['threads']} threads" if self.device == "cpu" else ""
        self.hardware = report["device_name"] + threads
        self.add_version(f"mlxrun {report['mlxrun']}")

    def add_version(self, version: str) -> None:
        if version not in self.versions:
            self.versions.append(version)

    def take_peers_from(self, stored: "Results") -> None:
        """Puts the peers' figures from an earlier run beside mlxrun's."""
        ours, theirs = ((each.hardware, each.changed_sizes) for each in (self, stored))
        if ours != theirs:
            raise BenchError(f"the stored peers ran on {theirs}, but this is {ours}")
        self.is_one_run = False
        for version in stored.versions:
            if not version.startswith("mlxrun"):
                self.add_version(version)
        names = {peer.name for peer in PEERS}
        for name, row in self.ms.items():
            row |= {column: ms for column, ms in stored.ms.get(name, {}).items() if column in names}

    def speedups(self, runner: Runner = MLXRUN) -> dict[str, float]:
        """The fastest peer's time over the runner's, in each row that has both."""
        return {
            name: min(peer_times) / row[runner.name]
            for name, row in self.ms.items()
            if runner.name in row and (peer_times := [row[peer.name] for peer in PEERS if peer.name in row])
        }

    def counted_speedups(self, runner: Runner = MLXRUN) -> dict[str, float]:
        return {name: ratio for name, ratio in self.speedups(runner).items() if GRAPHS[name].counts_in_means}

    def mean_speedup(self, runner: Runner = MLXRUN) -> float:
        return statistics.geometric_mean(self.counted_speedups(runner).values())
