"""Keeps the given results in bench/results, and writes all that is kept there into the docs and the README."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

from bench import chart, tables
from bench.results import Results
from bench.suite import FOLDER, GRAPHS, MLXRUN, MLXRUN_TUNED, PEERS, BenchError, Runner

KEPT = FOLDER / "results"
PAGE = FOLDER.parent / "docs" / "performance.md"
README = FOLDER.parent / "README.md"
CHART = "images/performance.svg"
START = "<!-- From here to the closing comment, `python3 -m bench.publish` writes this page. -->\n"
END = "<!-- End of the generated part. -->\n"


def read_by_graph(path: Path) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = json.loads(path.read_text())
    if not entries or not all(name in GRAPHS for name in entries):
        raise BenchError(f"{path} is not an object whose keys are benchmark graphs")
    return {name: entries[name] for name in GRAPHS if name in entries}


def gather(report_files: dict[Runner, Path], peers_file: Path, peer_versions: str) -> Results:
    """Speed results from figures that were taken separately."""
    reports = {runner: read_by_graph(path) for runner, path in report_files.items()}
    peers = read_by_graph(peers_file)
    first = next(iter(reports[MLXRUN].values()))
    results = Results("speed", first["device"].partition(":")[0], is_one_run=False)
    results.describe_machine(first)
    results.add_version(peer_versions)
    for runner, by_graph in reports.items():
        for name, report in by_graph.items():
            where, figures = f"{report_files[runner]}: {name}", peers.get(name, {})
            if report["device_name"] != first["device_name"]:
                raise BenchError(f"{where} ran on {report['device_name']}, others on {first['device_name']}")
            # Not exact, since mlxrun does not count an input that no output needs.
            if not math.isclose(figures.get("bytes", report["io_bytes"]), report["io_bytes"], rel_tol=1e-3):
                raise BenchError(f"{where} ran at other sizes than the peers did")
            results.record(name, runner.name, report["bench"]["median_ms"])
            for peer in PEERS:
                if f"{peer.name}_ms" in figures:
                    results.record(name, peer.name, figures[f"{peer.name}_ms"])
    return results


def replace_generated(page: Path, parts: list[str]) -> None:
    before, _, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} has lost the comments around its generated part")
    page.write_text("\n".join([before + START, *parts, END + after]))


def write_pages() -> None:
    kept = [Results.load(path) for path in KEPT.glob("*.json")]
    kept.sort(key=lambda results: (results.device != "cuda", results.kind != "speed", results.kind))
    parts = [tables.section(results) for results in kept]
    if panels := [results for results in kept if results.kind == "speed" and results.counted_speedups()]:
        (PAGE.parent / CHART).write_text(chart.draw(panels))
        parts.insert(0, f"![mlxrun's speed over the fastest peer's, for each graph]({CHART})\n")
    replace_generated(PAGE, parts)
    replace_generated(README, [tables.headline(panels)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.publish", description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="files that `make bench` saved")
    add = parser.add_argument_group(
        "figures that were taken separately, each file keyed by graph"
    ).add_argument
    add("--reports", type=Path, metavar="FILE", help="mlxrun's --bench reports")
    add("--tuned", type=Path, metavar="FILE", help="the same with --tune")
    add(
        "--peers",
        type=Path,
        metavar="FILE",
        help='such as {"sort": {"jax_ms": 0.5, "torch_compile_ms": 0.4}}',
    )
    add("--peer-versions", metavar="TEXT")
    options = parser.parse_args()

    new = [Results.load(path) for path in options.results]
    needed = [options.reports, options.peers, options.peer_versions]
    if all(needed):
        files = {MLXRUN: options.reports} | ({MLXRUN_TUNED: options.tuned} if options.tuned else {})
        new.append(gather(files, options.peers, options.peer_versions))
    elif any(needed) or options.tuned:
        parser.error("--reports, --peers and --peer-versions go together")
    for results in new:
        results.save(KEPT)
    write_pages()


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
