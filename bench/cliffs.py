"""Times one product at many sizes, and fails if a step to the next size costs much more than its share."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from bench.suite import FOLDER, BenchError
from bench.tables import figure, table
from bench.trial import failure

ROWS = [*range(1, 18), 31, 32, 33, 63, 64, 65, 100, 255, 256, 257, 1000, 4096]
ROWS_AT_ODD_SIZES = [1, 16, 256, 4096]
EXPERTS, CHOSEN = 32, 8
STEP_LIMIT, FOUR_BIT_LIMIT = 1.4, 1.35
POINTS_PER_COMPILER = 8  # each process pays for a CUDA context


@dataclass(frozen=True)
class Weights:
    kind: str
    n: int
    k: int
    bytes_each: float
    k_step: int  # the least by which K can grow

    def bytes_read(self, rows: int) -> float:
        matrices = min(EXPERTS, rows * CHOSEN) if self.kind == "experts" else 1
        return matrices * self.n * self.k * self.bytes_each

    def odd_neighbours(self) -> list["Weights"]:
        return [replace(self, n=self.n + 1), replace(self, k=self.k + self.k_step)]


# Even one row reads over twice the 50 MB of an H100's L2 cache.
DENSE = Weights("16-bit", 28672, 8192, 2, 1)
FOUR_BIT = [Weights("4-bit", 28672, 8192, 36 / 64, 64), Weights("q4_k", 28672, 8192, 144 / 256, 256)]
WEIGHTS = [DENSE, *FOUR_BIT, Weights("experts", 4096, 2048, 2, 1)]


@dataclass(frozen=True)
class Point:
    weights: Weights
    rows: int

    @property
    def results(self) -> int:
        return self.rows * self.weights.n * (CHOSEN if self.weights.kind == "experts" else 1)

    @property
    def bytes(self) -> float:
        return self.weights.bytes_read(self.rows) + 2 * (self.rows * self.weights.k + self.results)

    @property
    def operations(self) -> int:
        return 2 * self.results * self.weights.k

    def __str__(self) -> str:
        return f"{self.weights.kind} {self.rows} x {self.weights.n} x {self.weights.k}"


Times = dict[Point, float]


@dataclass
class Sweep:
    command: list[str]

    def run(self, weights: Weights, rows: list[int], *options: str) -> str:
        sizes = {"kind": weights.kind, "N": weights.n, "K": weights.k, "E": EXPERTS, "CHOSEN": CHOSEN}
        words = [f"--set={name}={value}" for name, value in sizes.items()]
        words.append(f"--sweep=M={','.join(map(str, rows))}")
        done = subprocess.run([*self.command, *words, *options], capture_output=True, text=True, check=False)
        if done.returncode:
            raise failure(done.returncode, done.stderr)
        return done.stdout

    def compile(self, series: dict[Weights, list[int]]) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            jobs = [
                pool.submit(self.run, weights, rows[first : first + POINTS_PER_COMPILER], "--dry-run")
                for weights, rows in series.items()
                for first in range(0, len(rows), POINTS_PER_COMPILER)
            ]
        for job in jobs:
            job.result()

    def time(self, weights: Weights, rows: list[int]) -> Times:
        runs = json.loads(self.run(weights, rows, "--warmup=3", "--bench=15", "--report=-"))["runs"]
        cache = runs[0]["hardware"]["device_cache_bytes"]
        if weights.bytes_read(1) < 2 * cache:
            raise BenchError(f"the {weights.kind} weights could stay in this device's cache of {cache} bytes")
        return {Point(weights, int(run["params"]["M"])): run["bench"]["median_ms"] for run in runs}


def steps() -> list[tuple[Point, Point]]:
    more_rows = [(Point(w, few), Point(w, more)) for w in WEIGHTS for few, more in pairwise(ROWS)]
    odd = [(Point(w, m), Point(v, m)) for w in WEIGHTS for v in w.odd_neighbours() for m in ROWS_AT_ODD_SIZES]
    return more_rows + odd


def growth(before: Point, after: Point) -> float:
    return max(after.bytes / before.bytes, after.operations / before.operations)


def judge(title: str, times: Times, shares: dict[tuple[Point, Point], float], limit: float) -> bool:
    """Prints the pairs whose second point is slowest beside its share of the first one's time."""
    excess = {(a, b): times[b] / times[a] / share for (a, b), share in shares.items()}
    ranked = sorted(excess, key=excess.__getitem__, reverse=True)
    over = sum(value > limit for value in excess.values())
    rows = [
        [str(a), figure(times[a]), str(b), figure(times[b]), f"{excess[a, b]:.2f}"]
        for a, b in ranked[: max(over, 5)]
    ]
    print(table(["From", "ms", "To", "ms", title], rows))
    print(f"{'FAIL' if over else 'PASS'}: {over} of {len(excess)} are over {limit}\n")
    return not over


def report(times: Times) -> bool:
    by_rows = [[str(rows), *(figure(times[Point(w, rows)]) for w in WEIGHTS)] for rows in ROWS]
    print(table(["Rows", *(f"{w.kind}, ms" for w in WEIGHTS)], by_rows), end="\n\n")
    is_smooth = judge("Cost over growth", times, {step: growth(*step) for step in steps()}, STEP_LIMIT)
    pairs = {(Point(DENSE, rows), Point(w, rows)): 1.0 for w in FOUR_BIT for rows in ROWS}
    return judge("4-bit over 16-bit", times, pairs, FOUR_BIT_LIMIT) and is_smooth


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.cliffs", description=__doc__)
    parser.add_argument("--mlxrun", type=Path, default="build/mlxrun", metavar="PROGRAM")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    series = dict.fromkeys(WEIGHTS, ROWS) | {
        v: ROWS_AT_ODD_SIZES for w in WEIGHTS for v in w.odd_neighbours()
    }
    with tempfile.TemporaryDirectory(prefix="mlxrun-cliffs-") as cache:
        graph = FOLDER / "cliffs.mlxg"
        sweep = Sweep(
            [str(options.mlxrun.resolve()), str(graph), f"--device={options.device}", f"--cache-dir={cache}"]
        )
        sweep.compile(series)
        times = {
            point: ms for weights, rows in series.items() for point, ms in sweep.time(weights, rows).items()
        }
    return 0 if report(times) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
