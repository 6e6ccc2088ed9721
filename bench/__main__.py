"""Times mlxrun and the peers that are installed, saves the figures as JSON, and prints them as tables."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

from bench import tables
from bench.results import Results
from bench.suite import MLXRUN, MLXRUN_TUNED, PEERS, BenchError, Graph, Runner, parse_changes, select_graphs
from bench.trial import RUN_COUNTS, Trial

CORES = len(os.sched_getaffinity(0))


@dataclass
class Measurement:
    """Fills one table, some graphs at a time. A runner that fails leaves a gap, and the others go on."""

    results: Results
    runners: list[Runner]
    failures: int = 0

    def speed(self, trials: list[Trial]) -> None:
        """All compile side by side, and then each has the machine to itself."""
        with ThreadPoolExecutor(len(trials)) as pool:
            ready = [trial for trial, is_ready in zip(trials, pool.map(self._prepare, trials)) if is_ready]
        for trial in ready:
            for runner in self._runners_for(trial.graph):
                with self._attempt(trial, runner):
                    ms = trial.peers[runner].ms() if runner.is_peer else self._mlxrun_ms(trial, runner)
                    self._record(trial.graph.name, runner.name, ms)

    def first_result(self, trials: list[Trial]) -> None:
        for trial in trials:
            for runner in self._runners_for(trial.graph):
                if not runner.is_tuned:
                    with self._attempt(trial, runner):
                        for caches in ["empty", "warm"]:
                            row = f"{trial.graph.name}, {caches} caches"
                            self._record(row, runner.name, trial.first_result_ms(runner))
            with self._attempt(trial, MLXRUN):
                self.results.describe_machine(trial.report(MLXRUN))

    def threads(self, trials: list[Trial]) -> None:
        for trial in trials:
            with self._attempt(trial, MLXRUN):
                for count in sorted({1, 2, CORES}):
                    ms = self._mlxrun_ms(trial, MLXRUN, f"--threads={count}")
                    self._record(trial.graph.name, str(count), ms)

    def _prepare(self, trial: Trial) -> bool:
        with self._attempt(trial, MLXRUN):
            trial.prepare([each for each in self._runners_for(trial.graph) if each.is_peer])
            return True
        return False

    def _runners_for(self, graph: Graph) -> list[Runner]:
        return [each for each in self.runners if not each.is_peer or graph.suits(each)]

    def _mlxrun_ms(self, trial: Trial, runner: Runner, *options: str) -> float:
        report = trial.report(runner, *options)
        self.results.describe_machine(report)
        return float(report["bench"]["median_ms"])

    def _record(self, row: str, column: str, ms: float) -> None:
        self.results.record(row, column, ms)
        print(f"{self.results.kind}: {row}: {column}: {tables.figure(ms)} ms", file=sys.stderr)

    @contextmanager
    def _attempt(self, trial: Trial, runner: Runner) -> Iterator[None]:
        try:
            yield
        except BenchError as error:
            self.failures += 1
            print(f"bench: error: {runner.title} failed on {trial.graph.name}: {error}", file=sys.stderr)
        else:
            if runner.is_peer:
                self.results.add_version(f"{runner.library} {metadata.version(runner.library)}")


KINDS = {"speed": Measurement.speed, "first-result": Measurement.first_result, "threads": Measurement.threads}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("graphs", nargs="*", metavar="GRAPH", help="a graph or a group (default: all)")
    add("--device", choices=RUN_COUNTS, default="cpu")
    add("--measure", choices=KINDS, action="append", help="default: speed and first-result")
    add(
        "--peer",
        choices=[*(peer.name for peer in PEERS), "none"],
        action="append",
        help="default: all installed",
    )
    add("--tune", action="store_true", help="also time mlxrun --tune, and torch.compile's max-autotune mode")
    add(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="for the graphs that have this param"
    )
    add(
        "--stored-peers",
        type=Path,
        metavar="FILE",
        help="time mlxrun alone, beside the peers in these results",
    )
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="graphs that compile side by side (default: for a GPU, most cores)",
    )
    add("--mlxrun", type=Path, default="build/mlxrun", metavar="PROGRAM")
    add("--save", type=Path, default="build/bench", metavar="FOLDER")
    options = parser.parse_intermixed_args()
    if options.stored_peers:
        if options.peer or options.measure not in (None, ["speed"]):
            parser.error("--stored-peers measures mlxrun's speed alone")
        options.peer, options.measure = ["none"], ["speed"]
    options.jobs = max(1, options.jobs or (CORES * 3 // 4 if options.device == "cuda" else 1))
    options.measure = options.measure or ["speed", "first-result"]
    if "threads" in options.measure and options.device != "cpu":
        parser.error("threads are measured on the CPU only")
    return options


def choose_runners(options: argparse.Namespace) -> list[Runner]:
    if options.peer:
        peers = [peer for peer in PEERS if peer.name in options.peer]
    else:
        peers = [
            peer for peer in PEERS if options.device in peer.devices and (options.tune or not peer.is_tuned)
        ]
    missing = sorted({peer.library for peer in peers if not util.find_spec(peer.library)})
    if missing:
        problem = f"{sys.executable} lacks {', '.join(missing)}"
        if options.peer:
            raise BenchError(problem)
        print(f"bench: note: {problem}; going on without", file=sys.stderr)
    for peer in peers:
        if options.device not in peer.devices:
            raise BenchError(f"{peer.title} is not timed on {options.device}")
    return [MLXRUN, *[MLXRUN_TUNED] * options.tune, *(peer for peer in peers if peer.library not in missing)]


def main() -> int:
    options = parse_options()
    graphs = select_graphs(options.graphs, options.device)
    changes = parse_changes(options.set, graphs)
    runners = choose_runners(options)
    stored = Results.load(options.stored_peers) if options.stored_peers else None
    failures = 0
    for kind in options.measure:
        measurement = Measurement(Results(kind, options.device, changed_sizes=changes), runners)
        chosen = [
            g for g in graphs if kind != "first-result" or g.times_first_result or g.name in options.graphs
        ]
        for first in range(0, len(chosen), options.jobs):
            with tempfile.TemporaryDirectory(prefix="mlxrun-bench-") as scratch:
                trials = [
                    Trial(
                        options.mlxrun.resolve(),
                        options.device,
                        graph,
                        graph.sizes(options.device, changes),
                        Path(tempfile.mkdtemp(dir=scratch)),
                    )
                    for graph in chosen[first : first + options.jobs]
                ]
                KINDS[kind](measurement, trials)
            if measurement.results.ms:
                if stored:
                    measurement.results.take_peers_from(stored)
                measurement.results.save(options.save)
        if measurement.results.ms:
            print(tables.section(measurement.results), flush=True)
        failures += measurement.failures
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
