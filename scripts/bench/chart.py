# SPDX-License-Identifier: GPL-2.0
"""A table of IOPS as an SVG bar chart. Each row is scaled to its longest bar."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .contenders import PEERS, PRODUCT
from .results import Table

COLOURS = dict(zip((PRODUCT, *PEERS), ("#1f6fb2", "#b9b9b9", "#8d8d8d", "#d9a441")))
WIDTH, MARGIN, LABELS_WIDTH, BARS_WIDTH = 720, 16, 200, 420
LINE, BAR, GAP = 16, 13, 14


def draw(table: Table) -> str:
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif",
                          "font-size": "12"})
    _add(svg, "rect", width="100%", height="100%", fill="white")
    y = MARGIN + LINE
    _add(svg, "text", table.title, x=MARGIN, y=y - 4, style="font-weight: bold")
    for row, cells in table.samples.items():
        medians = {name: table.median(row, name) for name in COLOURS if name in cells}
        y += GAP
        _add(svg, "text", row, x=MARGIN, y=y + BAR - 2)
        for name, iops in medians.items():
            length = round(BARS_WIDTH * iops / max(medians.values()))
            _add(svg, "text", name, x=LABELS_WIDTH - 6, y=y + BAR - 2, style="text-anchor: end")
            _add(svg, "rect", x=LABELS_WIDTH, y=y, width=length, height=BAR, fill=COLOURS[name])
            _add(svg, "text", f"{iops:,.0f}", x=LABELS_WIDTH + length + 6, y=y + BAR - 2)
            y += LINE
    svg.attrib |= {"width": str(WIDTH), "height": str(y + MARGIN)}
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _add(svg: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    SubElement(svg, tag, {name: str(value) for name, value in attributes.items()}).text = text
