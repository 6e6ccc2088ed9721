"""Results as Markdown."""

import math
import statistics
import textwrap

from bench.results import Results, Row
from bench.suite import GRAPHS, MLXRUN, MLXRUN_TUNED, RUNNERS

DEVICE_TITLES = {"cuda": "GPU", "cpu": "CPU"}


def figure(value: float) -> str:
    """Three significant digits or more, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratio(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}×" if value < 10 else f"{figure(value)}×"


def table(header: list[str], rows: list[list[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    widths = [max(len(cell) for cell in [*column, "---:"]) for column in zip(header, *rows)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in [header, rule, *rows]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def time_cell(row: Row, column: str) -> str:
    if column not in row:
        return ""
    is_fastest = len(row) > 1 and row[column] == min(row.values())
    return f"**{figure(row[column])}**" if is_fastest else figure(row[column])


def comparison(results: Results) -> str:
    runners = [each for each in RUNNERS.values() if any(each.name in row for row in results.ms.values())]
    titles = {MLXRUN: "Speed-up", MLXRUN_TUNED: "with --tune"}
    speedups = {title: ratios for runner, title in titles.items() if (ratios := results.speedups(runner))}
    rows = [
        [
            name,
            *(time_cell(row, each.name) for each in runners),
            *(ratio(s.get(name)) for s in speedups.values()),
        ]
        for name, row in results.ms.items()
    ]
    return table(["Graph", *(runner.title for runner in runners), *speedups], rows)


def lowest(speedups: dict[str, float]) -> str:
    worst = min(speedups, key=speedups.__getitem__)
    return f"{ratio(speedups[worst])} ({worst})"


def summary(results: Results) -> str:
    plain, tuned = results.counted_speedups(), results.counted_speedups(MLXRUN_TUNED)
    groups = {GRAPHS[name].group: list[str]() for name in plain}
    for name in plain:
        groups[GRAPHS[name].group].append(name)

    def mean(speedups: dict[str, float], names: list[str]) -> str:
        found = [speedups[name] for name in names if name in speedups]
        return ratio(statistics.geometric_mean(found) if found else None)

    columns = {"Speed-up, geometric mean": plain} | ({"with --tune": tuned} if tuned else {})
    rows = [
        [
            group,
            str(len(names)),
            *(mean(each, names) for each in columns.values()),
            lowest({name: plain[name] for name in names}),
        ]
        for group, names in (groups | {"**all**": list(plain)}).items()
    ]
    return table(["Group", "Workloads", *columns, "Lowest"], rows)


def headline(speeds: list[Results]) -> str:
    rows = [
        [each.hardware, str(len(counted)), ratio(each.mean_speedup()), lowest(counted)]
        for each in speeds
        if (counted := each.counted_speedups())
    ]
    return table(["Over the fastest peer", "Workloads", "Geometric mean", "Lowest"], rows) + "\n"


def scaling(results: Results) -> str:
    counts = sorted({int(count) for row in results.ms.values() for count in row} - {1})
    rows = [
        [name, figure(row["1"]), *(ratio(row["1"] / row[str(n)] if str(n) in row else None) for n in counts)]
        for name, row in results.ms.items()
    ]
    return table(["Graph", "1 thread", *(f"{count} threads" for count in counts)], rows)


def setting(results: Results) -> str:
    text = f"{results.hardware}; {', '.join(sorted(results.versions, key=lambda v: 'mlxrun' not in v))}."
    if not results.is_one_run:
        text += " The peers were not timed in the same run as mlxrun."
    if results.changed_sizes:
        text += f" With {', '.join(f'{name}={value}' for name, value in results.changed_sizes.items())}."
    return text


def section(results: Results) -> str:
    device = DEVICE_TITLES[results.device]
    if results.kind == "speed":
        title, unit = f"{device} speed", "Milliseconds for one evaluation."
        tables = [*([summary(results)] if results.counted_speedups() else []), comparison(results)]
    elif results.kind == "first-result":
        title, unit = f"{device} time to a first result", "Milliseconds for the whole process."
        tables = [comparison(results)]
    else:
        title, unit = f"{device} threads", "Milliseconds on one thread, and the speed-up on more."
        tables = [scaling(results)]
    return "\n\n".join([f"## {title}", textwrap.fill(f"{setting(results)} {unit}", 110), *tables]) + "\n"
