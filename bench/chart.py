"""The speed-ups as an SVG bar chart: a row for each graph, a panel for each device."""

import math
from html import escape

from bench.results import Results
from bench.suite import GRAPHS, MLXRUN, MLXRUN_TUNED
from bench.tables import DEVICE_TITLES, ratio

MARGIN, LABELS_WIDTH, PANELS_WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT, GROUP_GAP = 16, 210, 690, 104, 19, 13, 12
VALUE_ROOM = 52  # for a number beside a bar or under the axis
INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#dde1e6", "#2f6fb7", "#d9772b"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def row_centres(names: list[str]) -> dict[str, float]:
    groups = list(dict.fromkeys(GRAPHS[name].group for name in names))
    return {
        name: TOP + i * ROW_HEIGHT + groups.index(GRAPHS[name].group) * GROUP_GAP
        for i, name in enumerate(names)
    }


def row_labels(rows: dict[str, float]) -> list[str]:
    first_rows = {GRAPHS[name].group: y for name, y in reversed(rows.items())}
    return [
        *(
            text(MARGIN, y + 4, group, f'fill="{FAINT}" font-style="italic"')
            for group, y in first_rows.items()
        ),
        *(text(LABELS_WIDTH, y + 4, name, 'text-anchor="end"') for name, y in rows.items()),
    ]


def panel(results: Results, rows: dict[str, float], left: float, width: float) -> list[str]:
    speedups, tuned = results.counted_speedups(MLXRUN), results.counted_speedups(MLXRUN_TUNED)
    powers = [math.log2(value) for value in [*speedups.values(), *tuned.values()]]
    low, high = min(-0.25, *powers), max(1.0, *powers)
    top, bottom = TOP - ROW_HEIGHT / 2, max(rows.values()) + ROW_HEIGHT / 2

    def x_of(speedup: float) -> float:
        return left + VALUE_ROOM + (math.log2(speedup) - low) / (high - low) * (width - 2 * VALUE_ROOM)

    means = f"geometric mean {ratio(results.mean_speedup())}"
    if tuned:
        means += f", with --tune (dots) {ratio(results.mean_speedup(MLXRUN_TUNED))}"
    parts = [
        text(
            left + MARGIN,
            TOP - 36,
            f"{DEVICE_TITLES[results.device]}: {results.hardware}",
            'font-weight="bold"',
        ),
        text(left + MARGIN, TOP - 20, means, f'fill="{FAINT}"'),
    ]
    step = math.ceil(VALUE_ROOM / (x_of(2) - x_of(1)))
    for power in range(math.ceil(low / step) * step, math.floor(high) + 1, step):
        x, colour = x_of(2.0**power), GRID if power else INK
        parts.append(f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 15, f"{2.0**power:.3g}×", f'text-anchor="middle" fill="{FAINT}"'))
    for name, speedup in speedups.items():
        y, end, dot = rows[name], x_of(speedup), x_of(tuned.get(name, speedup))
        colour = FASTER if speedup >= 1 else SLOWER
        parts.append(
            f'<path d="M{x_of(1):.1f} {y}H{end:.1f}" stroke="{colour}" stroke-width="{BAR_HEIGHT}"/>'
        )
        if name in tuned:
            parts.append(f'<circle cx="{dot:.1f}" cy="{y}" r="3" fill="{INK}" stroke="white"/>')
        if speedup >= 1:
            parts.append(text(max(end, dot) + 6, y + 4, ratio(speedup)))
        else:
            parts.append(text(min(end, dot) - 6, y + 4, ratio(speedup), 'text-anchor="end"'))
    return parts


def draw(panels: list[Results]) -> str:
    rows = row_centres(
        [name for name in GRAPHS if any(name in results.counted_speedups() for results in panels)]
    )
    width, height = LABELS_WIDTH + PANELS_WIDTH, max(rows.values()) + 2 * ROW_HEIGHT
    panel_width = PANELS_WIDTH / len(panels)
    legend = "Bars and their numbers are without --tune, on a log scale. Right of 1×, mlxrun is faster."
    parts = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(MARGIN, 26, "mlxrun's speed over the fastest peer's", 'font-size="16" font-weight="bold"'),
        text(MARGIN, 44, legend, f'fill="{FAINT}"'),
        *row_labels(rows),
    ]
    for i, results in enumerate(panels):
        parts += panel(results, rows, LABELS_WIDTH + i * panel_width, panel_width)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
