"""Figures, their ratios and targets, as Markdown or JSON."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

_HOLDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


@dataclass(frozen=True)
class Figure:
    """One sample for each round."""

    of: str
    unit: str
    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        low, high = _number(min(self.samples)), _number(max(self.samples))
        spread = "" if low == high else f" ({low} to {high})"
        return f"{_number(self.median)} {self.unit}{spread}"


@dataclass(frozen=True)
class Row:
    """The target bounds the ratio of the medians or, with nothing `against`, our own median."""

    measure: str
    ours: Figure
    against: Figure | None = None
    target: tuple[Literal["at most", "at least", "under"], float] | None = None

    @property
    def ratio(self) -> float | None:
        return self.ours.median / self.against.median if self.against else None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        bound, limit = self.target
        return bool(_HOLDS[bound](self.ours.median if self.ratio is None else self.ratio, limit))

    def cells(self) -> list[str]:
        unit = "x" if self.against else f" {self.ours.unit}"
        return [
            self.measure,
            str(self.ours),
            f"{self.against.of}: {self.against}" if self.against else "",
            "" if self.ratio is None else f"{_number(self.ratio)}x",
            f"{self.target[0]} {self.target[1]:g}{unit}" if self.target else "",
            {None: "", True: "met", False: "**not met**"}[self.met],
        ]

    def as_json(self) -> dict[str, Any]:
        figures = {
            side: figure and asdict(figure) | {"median": figure.median}
            for side, figure in (("ours", self.ours), ("against", self.against))
        }
        return asdict(self) | figures | {"ratio": self.ratio, "met": self.met}


def markdown(rows: Sequence[Row]) -> str:
    head = ["Measure", "Stateward", "Against", "Ratio", "Target", "Result"]
    lines = [head, ["---"] * len(head), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
