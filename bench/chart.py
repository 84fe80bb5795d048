"""Draws speeds over the best peer as an SVG bar chart.

The scale is logarithmic and bars start at 1, so twice as fast and twice as slow are equally long.
"""

from __future__ import annotations

import math
from html import escape

LABELS, ROW, TOP, PIXELS_PER_DOUBLING = 150, 16, 48, 90
FASTER, SLOWER, INK, RULE = "#2a78b5", "#d9782d", "#24292f", "#d8dee4"


def svg(speeds: dict[str, float]) -> str:
    low = math.floor(math.log2(min(0.5, *speeds.values())))
    high = math.ceil(math.log2(max(2, *speeds.values())))

    def x_of(speed: float) -> int:
        return round(LABELS + 40 + (math.log2(speed) - low) * PIXELS_PER_DOUBLING)

    width, height = x_of(2**high) + 44, TOP + ROW * len(speeds) + 8
    title = "hierc's speed over the best of eager PyTorch, torch.compile and XLA"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'font-family="sans-serif" font-size="11" fill="{INK}"><title>{title}</title>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="18" font-size="13">{title}</text>',
    ]
    for power in range(low, high + 1):
        x, colour = x_of(2**power), RULE if power else INK
        parts.append(f'<path d="M{x} {TOP - 4}V{height - 6}" stroke="{colour}"/>')
        parts.append(_text(x, TOP - 9, "middle", f"{2**power:g}&#215;"))
    for number, (name, speed) in enumerate(speeds.items()):
        y, (left, right) = TOP + ROW * number, sorted((x_of(1), x_of(speed)))
        colour, x, anchor = (
            (FASTER, right + 4, "start") if speed >= 1 else (SLOWER, left - 4, "end")
        )
        parts += [
            _text(LABELS, y + 11, "end", escape(name)),
            f'<rect x="{left}" y="{y + 2}" width="{right - left}" height="11" fill="{colour}"/>',
            _text(x, y + 11, anchor, f"{speed:.2f}"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def _text(x: int, y: int, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'
