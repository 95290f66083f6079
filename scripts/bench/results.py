# SPDX-License-Identifier: GPL-2.0
"""Tables of repeated measurements, as Markdown and as JSON."""

from dataclasses import dataclass, field
from statistics import median

from .contenders import PEERS, PRODUCT

RAW_VERBS = "raw-verbs"


@dataclass
class Table:
    title: str
    digits: int = 0
    higher_is_better: bool = True
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by row, column
    notes: list[str] = field(default_factory=list)

    def add(self, row: str, column: str, value: float) -> None:
        self.samples.setdefault(row, {}).setdefault(column, []).append(value)

    def median(self, row: str, column: str) -> float:
        return median(self.samples[row][column])

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for cells in self.samples.values() for name in cells))

    def ratio(self, row: str) -> float | None:
        """IBTRS's median over that of the best peer."""
        peers = [self.median(row, peer) for peer in PEERS if peer in self.samples[row]]
        if PRODUCT not in self.samples[row] or not peers:
            return None
        best = max(peers) if self.higher_is_better else min(peers)
        return self.median(row, PRODUCT) / best if best else None

    def share_of_raw_verbs(self, row: str, column: str) -> float | None:
        if column == RAW_VERBS or not {column, RAW_VERBS} <= self.samples[row].keys():
            return None
        return self.median(row, column) / self.median(row, RAW_VERBS)

    def as_text(self) -> str:
        ratios = {row: self.ratio(row) for row in self.samples}
        lines = [["", *self.columns, f"{PRODUCT} / best peer"]]
        lines += [[row, *(self._cell(row, column) for column in self.columns),
                   "" if ratio is None else f"{ratio:.2f}"] for row, ratio in ratios.items()]
        if all(ratio is None for ratio in ratios.values()):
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

        rows = {row: {"ratio_to_best_peer": self.ratio(row),
                      "contenders": {column: cell(row, column) for column in cells}}
                for row, cells in self.samples.items()}
        return {"title": self.title, "higher_is_better": self.higher_is_better, "rows": rows,
                "notes": self.notes}

    def _cell(self, row: str, column: str) -> str:
        if not (values := self.samples[row].get(column)):
            return ""
        middle, low, high = (f"{pick:,.{self.digits}f}"
                             for pick in (median(values), min(values), max(values)))
        share = self.share_of_raw_verbs(row, column)
        return (middle + (f" ({low}-{high})" if low != high else "")
                + ("" if share is None else f", {share:.0%}"))
