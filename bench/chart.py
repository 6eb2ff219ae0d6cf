"""The ratios that have a target, as an SVG bar chart on a logarithmic scale."""

import math
from collections.abc import Sequence
from html import escape

from bench.report import Row

LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, TOP = 400, 420, 22, 48
LOWEST, HIGHEST = 0.5, 32


def chart(rows: Sequence[Row]) -> str:
    bars = [bar for row in rows for bar in row.advantages()]
    bottom = TOP + ROW_HEIGHT * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + PLOT_WIDTH + 60}" '
        f'height="{bottom + 12}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="20" font-weight="bold">How many times better than Apache Kafka. '
        "The black mark is the target.</text>",
    ]
    for tick in (0.5, 1, 2, 4, 8, 16, 32):
        colour = "#555" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{_x(tick)}" y="{TOP - 8}" text-anchor="middle">{tick}x</text>')
    for number, (label, advantage, target) in enumerate(bars):
        y, (left, right) = TOP + ROW_HEIGHT * number, sorted((_x(1), _x(advantage)))
        colour = "#6b9e82" if advantage >= target else "#e3ab55"
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 15}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{left}" y="{y + 3}" width="{right - left}" height="16" fill="{colour}"/>',
            f'<path d="M{_x(target)} {y + 1}v20" stroke="black" stroke-width="2"/>',
            f'<text x="{max(right, _x(target)) + 6}" y="{y + 15}">{advantage:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def _x(ratio: float) -> int:
    shown = min(max(ratio, LOWEST), HIGHEST)
    return LABEL_WIDTH + round(PLOT_WIDTH * math.log(shown / LOWEST, HIGHEST / LOWEST))
