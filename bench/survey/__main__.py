"""Times every family of ops, forward and gradient, beside eager PyTorch and the roofline, worst first.

A time is the least of five runs, and PyTorch skips what mlxrun does quickly. It fails if a case takes over 50 microseconds at less than half of PyTorch's speed.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.suite import BenchError
from bench.survey.case import Case
from bench.survey.families import all_cases
from bench.tables import figure, ratio, table
from bench.trial import failure

ELEMENTS = {"cuda": 1 << 23, "cpu": 1 << 20}
LEAST_MS, LEAST_SPEED = 0.05, 0.5
CASES_PER_PROCESS = 90
PHASES = ["compile", "mlxrun", "torch"]

Figures = dict[str, dict[str, Any]]  # by the name of a case


class Survey:
    def __init__(self, options: argparse.Namespace, cases: list[Case], folder: Path) -> None:
        self.device: str = options.device
        self.command = [str(options.mlxrun.resolve()), f"--device={options.device}"]
        self.saved: Path | None = options.figures
        self.figures: Figures = (
            json.loads(self.saved.read_text()) if self.saved and self.saved.exists() else {}
        )
        self.cases = {str(folder / f"{number}.mlxg"): case for number, case in enumerate(cases)}
        for path, case in self.cases.items():
            Path(path).write_text(case.graph())

    def compile(self) -> None:
        """Fills the cache, side by side. What fails here fails again when it is timed."""
        paths, cores = list(self.cases), len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(lambda k: self._run(paths[k::cores], "--dry-run"), range(min(cores, len(paths)))))

    def mlxrun(self) -> None:
        paths = list(self.cases)
        peak = self._reports(paths[:1], "--profile")[0]["hardware"]
        for first in range(0, len(paths), CASES_PER_PROCESS):
            for run in self._reports(paths[first : first + CASES_PER_PROCESS], "--warmup=1", "--bench=5"):
                if "bench" not in run:
                    continue
                case = self.cases[run["graph"]]
                self._record(
                    case,
                    ms=run["bench"]["min_ms"],
                    kernels=run["kernels"],
                    shape=run["output_shapes"]["out"],
                    floor_ms=max(
                        run["io_bytes"] / peak["peak_gb_per_s"], case.operations / peak["peak_gflop_per_s"]
                    )
                    / 1e6,
                )
            self._save()

    def torch(self) -> None:
        from bench.survey import with_torch

        with_torch.set_up()
        for case in self.cases.values():
            known = self.figures.get(case.name, {})
            if "torch_ms" in known or known.get("ms", math.inf) <= LEAST_MS:
                continue
            try:
                ms, shape = with_torch.measure(case, self.device)
                self._record(case, torch_ms=ms, torch_shape=shape)
                self._save()
            except RuntimeError as error:
                print(f"{case.name}: PyTorch: {str(error).splitlines()[0]}", file=sys.stderr)

    def _run(self, paths: list[str], *options: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([*self.command, *paths, *options], capture_output=True, text=True, check=False)

    def _reports(self, paths: list[str], *options: str) -> list[dict[str, Any]]:
        done = self._run(paths, "--report=-", *options)
        if not done.stdout:
            raise failure(done.returncode, done.stderr)
        for path, message in re.findall(r"^(\S+\.mlxg):[\d:]* error: (.*)", done.stderr, re.MULTILINE):
            print(f"{self.cases[path].name if path in self.cases else path}: {message}", file=sys.stderr)
        report = json.loads(done.stdout)
        return list(report.get("runs", [report]))

    def _record(self, case: Case, **figures: object) -> None:
        self.figures.setdefault(case.name, {}).update(figures)

    def _save(self) -> None:
        if self.saved:
            self.saved.write_text(json.dumps(self.figures))


def report(cases: list[Case], figures: Figures, count: int) -> bool:
    rows = {case.name: figures.get(case.name, {}) for case in cases}
    untimed = [name for name, row in rows.items() if "ms" not in row]
    unlike = [
        name
        for name, row in rows.items()
        if "ms" in row and row.get("torch_shape", row["shape"]) != row["shape"]
    ]
    speeds = {
        name: row["torch_ms"] / row["ms"] for name, row in rows.items() if "ms" in row and "torch_ms" in row
    }
    ranked = sorted((name for name in speeds if rows[name]["ms"] > LEAST_MS), key=speeds.__getitem__)
    cliffs = sum(speeds[name] < LEAST_SPEED for name in ranked)
    cells = [
        [
            name,
            str(row["kernels"]),
            figure(row["ms"]),
            figure(row["torch_ms"]),
            ratio(speeds[name]),
            f"{row['floor_ms'] / row['ms']:.0%}",
        ]
        for name in ranked[: max(cliffs, count)]
        for row in [rows[name]]
    ]
    print(table(["Case", "Kernels", "ms", "PyTorch", "Speed", "Of roofline"], cells))
    for name in unlike:
        print(f"{name}: the result is {rows[name]['shape']}, and PyTorch's {rows[name]['torch_shape']}")
    is_good = not (cliffs or unlike or untimed)
    print(
        f"{'PASS' if is_good else 'FAIL'}: {cliffs} cliffs in the {len(ranked)} slow cases that both ran; mlxrun has no time for {len(untimed)}"
    )
    return is_good


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.survey", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression for the cases' families or names"
    )
    parser.add_argument("--mlxrun", type=Path, default="build/mlxrun", metavar="PROGRAM")
    parser.add_argument("--device", choices=ELEMENTS, default="cpu")
    parser.add_argument(
        "--shard", type=int, nargs=2, default=[1, 1], metavar=("I", "N"), help="every Nth case from the Ith"
    )
    parser.add_argument(
        "--phases", nargs="*", choices=PHASES, default=PHASES, help="what to do before the table"
    )
    parser.add_argument(
        "--figures", type=Path, metavar="FILE", help="add the times to this file, and reuse PyTorch's"
    )
    parser.add_argument("--rows", type=int, default=20, help="show at least this many")
    parser.add_argument("--graphs", type=Path, metavar="DIR", help="keep the graphs here")
    options = parser.parse_args()
    matching = [
        case
        for case in all_cases(ELEMENTS[options.device])
        if re.search(options.pattern, f"{case.family} {case.name}")
    ]
    cases = matching[options.shard[0] - 1 :: options.shard[1]]
    if not cases:
        parser.error("no case matches")
    with tempfile.TemporaryDirectory(prefix="mlxrun-survey-") as folder:
        if options.graphs:
            options.graphs.mkdir(parents=True, exist_ok=True)
        survey = Survey(options, cases, options.graphs or Path(folder))
        for phase in options.phases:
            getattr(survey, phase)()
    return 0 if report(cases, survey.figures, options.rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
