# SPDX-License-Identifier: GPL-2.0
"""Tables of repeated measurements, as Markdown and as JSON."""

from dataclasses import dataclass, field
from math import exp, log, sqrt
from statistics import geometric_mean, median, stdev

from .contenders import PEERS, PRODUCT

RAW_VERBS = "raw-verbs"
# Student's t for 95% and 24 samples, which errs on the wide side for more.
LEAST_PAIRS, STUDENT_T = 24, 2.07


@dataclass
class Table:
    title: str
    digits: int = 0
    higher_is_better: bool = True
    paired: bool = False  # a row's nth samples were taken together
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by row, column
    notes: list[str] = field(default_factory=list)

    def add(self, row: str, column: str, value: float) -> None:
        self.samples.setdefault(row, {}).setdefault(column, []).append(value)

    def median(self, row: str, column: str) -> float:
        return median(self.samples[row][column])

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for cells in self.samples.values() for name in cells))

    def best_peer(self, row: str) -> str | None:
        """None unless there is one, and IBTRS to compare it with."""
        cells = self.samples[row]
        peers = {peer: geometric_mean(cells[peer]) if self.paired else median(cells[peer])
                 for peer in PEERS if peer in cells and PRODUCT in cells}
        ranking = sorted(peers, key=peers.__getitem__, reverse=self.higher_is_better)
        return ranking[0] if ranking else None

    def ratio(self, row: str) -> float | None:
        """IBTRS's median over that of the best peer, or the geometric mean of the pairs' ratios."""
        if not (peer := self.best_peer(row)) or not self.median(row, peer):
            return None
        if self.paired:
            return geometric_mean(self._ratios(row, peer))
        return self.median(row, PRODUCT) / self.median(row, peer)

    def margin(self, row: str) -> float | None:
        """The 95% interval of a paired ratio, as a share of it."""
        if not self.paired or not (peer := self.best_peer(row)):
            return None
        ratios = self._ratios(row, peer)
        return exp(STUDENT_T * stdev(map(log, ratios)) / sqrt(len(ratios))) - 1

    def share_of_raw_verbs(self, row: str, column: str) -> float | None:
        if column == RAW_VERBS or not {column, RAW_VERBS} <= self.samples[row].keys():
            return None
        return self.median(row, column) / self.median(row, RAW_VERBS)

    def as_text(self) -> str:
        lines = [["", *self.columns, f"{PRODUCT} / best peer"]]
        lines += [[row, *(self._cell(row, column) for column in self.columns),
                   self._ratio_cell(row)] for row in self.samples]
        if not any(line[-1] for line in lines[1:]):
            lines = [line[:-1] for line in lines]
        widths = [max(map(len, column)) for column in zip(*lines)]
        lines.insert(1, ["-" * width for width in widths])
        body = [" | ".join(["", line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:]),
                            ""]).strip() for line in lines]
        legend = "median (range)" + (", share of raw verbs" if RAW_VERBS in self.columns else "")
        return "\n".join([f"{self.title}; {legend}", "", *body, *self.notes])

    def as_json(self) -> dict[str, object]:
        def cell(row: str, column: str) -> dict[str, object]:
            return {"median": self.median(row, column), "samples": self.samples[row][column],
                    "share_of_raw_verbs": self.share_of_raw_verbs(row, column)}

        rows = {row: {"ratio_to_best_peer": self.ratio(row), "margin": self.margin(row),
                      "contenders": {column: cell(row, column) for column in cells}}
                for row, cells in self.samples.items()}
        return {"title": self.title, "higher_is_better": self.higher_is_better, "rows": rows,
                "notes": self.notes}

    def _ratios(self, row: str, peer: str) -> list[float]:
        cells = self.samples[row]
        return [ours / theirs for ours, theirs in zip(cells[PRODUCT], cells[peer], strict=True)]

    def _ratio_cell(self, row: str) -> str:
        ratio, margin = self.ratio(row), self.margin(row)
        return ("" if ratio is None else f"{ratio:.2f}") + (f" ±{margin:.1%}" if margin else "")

    def _cell(self, row: str, column: str) -> str:
        if not (values := self.samples[row].get(column)):
            return ""
        middle, low, high = (f"{pick:,.{self.digits}f}"
                             for pick in (median(values), min(values), max(values)))
        share = self.share_of_raw_verbs(row, column)
        return (middle + (f" ({low}-{high})" if low != high else "")
                + ("" if share is None else f", {share:.0%}"))
