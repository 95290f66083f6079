# SPDX-License-Identifier: GPL-2.0
"""Tables of repeated measurements, as text and as JSON."""

from dataclasses import dataclass, field
from statistics import median

from .contenders import PEERS, PRODUCT


@dataclass
class Table:
    title: str
    digits: int = 0
    higher_is_better: bool = True
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by row, contender
    notes: list[str] = field(default_factory=list)

    def add(self, row: str, contender: str, value: float) -> None:
        self.samples.setdefault(row, {}).setdefault(contender, []).append(value)

    def ratio(self, row: str) -> float | None:
        """IBTRS's median over that of the best peer."""
        cells = self.samples[row]
        peers = [median(cells[peer]) for peer in PEERS if peer in cells]
        if PRODUCT not in cells or not peers:
            return None
        best = max(peers) if self.higher_is_better else min(peers)
        return median(cells[PRODUCT]) / best if best else None

    def as_text(self) -> str:
        columns = list(dict.fromkeys(name for cells in self.samples.values() for name in cells))
        lines = [["", *columns, f"{PRODUCT} / best peer"]]
        for row, cells in self.samples.items():
            ratio = self.ratio(row)
            lines.append([row, *(self._cell(cells.get(name, [])) for name in columns),
                          "-" if ratio is None else f"{ratio:.2f}"])
        widths = [max(map(len, column)) for column in zip(*lines)]
        body = ["  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
                for line in lines]
        return "\n".join([f"{self.title}; median (range)", *body, *self.notes])

    def as_json(self) -> dict[str, object]:
        rows = {row: {"ratio_to_best_peer": self.ratio(row),
                      "contenders": {name: {"median": median(values), "samples": values}
                                     for name, values in cells.items()}}
                for row, cells in self.samples.items()}
        return {"title": self.title, "higher_is_better": self.higher_is_better, "rows": rows,
                "notes": self.notes}

    def _cell(self, values: list[float]) -> str:
        if not values:
            return "-"
        middle, low, high = (f"{pick:,.{self.digits}f}"
                             for pick in (median(values), min(values), max(values)))
        return f"{middle} ({low}-{high})" if len(values) > 1 else middle
