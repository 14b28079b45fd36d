"""Draws the screen that a terminal's output leaves, as a picture for the manual.

Usage: screenshot.py COLUMNS ROWS <OUTPUT >PICTURE.svg
"""

import sys
from collections.abc import Iterator
from html import escape
from itertools import groupby

import pyte

WIDTH, HEIGHT, MARGIN = 8, 18, 12
COLOURS = {"cyan": "#39c5cf", "green": "#3fb950", "brown": "#d29922", "red": "#f85149"}
# Height in eighths, and opacity. These are drawn, since fonts leave gaps between them.
BLOCKS = {"░": (8, 0.25)} | {sign: (n + 1, 1.0) for n, sign in enumerate("▁▂▃▄▅▆▇█")}


def shapes_of(screen: pyte.Screen, row: int) -> Iterator[str]:
    cells = (screen.buffer[row][column] for column in range(screen.columns))
    x, y = MARGIN, MARGIN + HEIGHT * (row + 1) - 4
    for (block, colour, bold), run in groupby(cells, lambda c: (BLOCKS.get(c.data), c.fg, c.bold)):
        text = "".join(cell.data for cell in run)
        fill = f'fill="{COLOURS.get(colour, "#ffffff" if bold else "#9da7b3")}"'
        if block:
            height = 1.5 * block[0]
            size = f'width="{WIDTH * len(text)}" height="{height}"'
            yield f'<rect x="{x}" y="{y + 1 - height}" {size} {fill} opacity="{block[1]}"/>'
        elif shown := text.rstrip():
            length = f'textLength="{WIDTH * len(shown)}"'
            yield f'<text x="{x}" y="{y}" {length} {fill}>{escape(shown)}</text>'
        x += WIDTH * len(text)


def main(columns: int, rows: int) -> None:
    screen = pyte.Screen(columns, rows)
    pyte.ByteStream(screen).feed(sys.stdin.buffer.read())
    size = f'width="{WIDTH * columns + 2 * MARGIN}" height="{HEIGHT * rows + 2 * MARGIN}"'
    font = 'font-family="monospace" font-size="13.3" xml:space="preserve" style="white-space:pre"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>')
    print(f'<rect {size} rx="6" fill="#0d1117"/>')
    for row in range(rows):
        print(*shapes_of(screen, row))
    print("</svg>")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(int(sys.argv[1]), int(sys.argv[2]))
