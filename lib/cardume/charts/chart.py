"""Charts, as the plain figures that plotly.js draws."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

ACCENT = "#2563eb"
MUTED = "#b6c2d6"
ALERT = "#dc2626"


def spelled(value: float, resolution: float) -> str:
    """Format a number with just the digits that show a difference of `resolution`."""
    if not math.isfinite(value):
        return "–"
    if not 0 < resolution < math.inf:
        resolution = abs(value) / 1000 or 1
    decimals = max(0, -math.floor(math.log10(resolution) + 1e-9))
    if decimals > 7 or abs(value) >= 1e12:
        return f"{value:.4g}"
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")


def format_size(size: float) -> str:
    """Format a cluster's size, which is a count of rows or their total weight."""
    return spelled(size, min(1, size / 100) if size % 1 else 1)


def as_text(words: str) -> str:
    """Return the words so that Plotly, which reads some HTML in every label, shows them as they are."""
    return html.escape(words, quote=False)


class Axis(NamedTuple):
    """One axis. Without ends, it fits what is drawn."""

    label: str
    low: float | None = None
    high: float | None = None
    whole: bool = False  # whether only whole numbers mean anything
    logarithmic: bool = False
    named: Sequence[tuple[float, str]] | None = None  # ticks to use instead of round numbers
    unit: str = ""

    def layout(self) -> dict[str, Any]:
        """Return the axis as Plotly takes it."""
        axis: dict[str, Any] = {"title": {"text": as_text(self.label)}, "ticksuffix": self.unit}
        if self.low is not None and self.high is not None:
            ends = [self.low, self.high]
            axis["range"] = np.log10(ends).tolist() if self.logarithmic else list(map(float, ends))
            if self.whole and self.high - self.low < 10:
                axis["dtick"] = 1
        if self.logarithmic:
            axis |= {"type": "log", "minorloglabels": "complete"}
        if self.named is not None:
            axis["tickvals"] = [at for at, _ in self.named]
            axis["ticktext"] = [as_text(text) for _, text in self.named]
        return axis


@dataclass
class Chart:
    """Two axes, and all that is drawn between them."""

    x: Axis
    y: Axis
    key: dict[str, str] = field(default_factory=dict)  # the colour of each meaning
    _lines: list[dict[str, Any]] = field(default_factory=list)
    _bars: list[tuple[float, float, float, float, str, str]] = field(default_factory=list)
    _dots: list[tuple[float, float, str, str, str]] = field(default_factory=list)
    _levels: list[dict[str, Any]] = field(default_factory=list)

    def line(self, x: ArrayLike, y: ArrayLike, width: float = 2) -> "Chart":
        """Add a line through the points, and return the chart."""
        across, up = (np.asarray(values, float).tolist() for values in (x, y))
        self._lines.append(
            {"x": across, "y": up, "mode": "lines", "line": {"color": ACCENT, "width": width}}
        )
        return self

    def bar(self, x: tuple[float, float], y: tuple[float, float], colour: str, text: str) -> None:
        """Add a bar that spans these two ranges, with `text` as its tooltip."""
        (left, right), (foot, top) = map(float, x), map(float, y)
        self._bars.append(
            ((left + right) / 2, right - left, foot, top - foot, colour, as_text(text))
        )

    def dot(self, x: float, y: float, colour: str, text: str, label: str = "") -> None:
        """Add a dot, with `text` as its tooltip and perhaps a label above it."""
        self._dots.append((float(x), float(y), colour, as_text(text), as_text(label)))

    def level(self, y: float, text: str) -> None:
        """Add a labelled line across the chart."""
        ends = {"xref": "paper", "x0": 0, "x1": 1, "y0": float(y), "y1": float(y)}
        label = {"text": as_text(text), "textposition": "start", "font": {"color": ALERT}}
        line = {"color": ALERT, "dash": "dash", "width": 1.5}
        self._levels.append({"type": "line", **ends, "line": line, "label": label})

    def figure(self) -> dict[str, Any]:
        """Return the chart as Plotly takes it."""
        traces = [
            {**line, "hoverinfo": "x+y" if len(line["x"]) > 40 else "skip"} for line in self._lines
        ]
        if self._bars:
            x, width, base, y, colours, texts = zip(*self._bars, strict=True)
            bars = {"type": "bar", "x": x, "y": y, "width": width, "base": base}
            traces.append(
                bars | {"marker": {"color": colours}, "hovertext": texts, "hoverinfo": "text"}
            )
        if self._dots:
            x, y, colours, texts, labels = zip(*self._dots, strict=True)
            dots = {"x": x, "y": y, "mode": "markers+text", "marker": {"color": colours, "size": 9}}
            shown = {"text": labels, "textposition": "top center", "cliponaxis": False}
            traces.append(dots | shown | {"hovertext": texts, "hoverinfo": "text"})
        layout = {"xaxis": self.x.layout(), "yaxis": self.y.layout(), "shapes": self._levels}
        return {"data": traces, "layout": layout}


class Panel(NamedTuple):
    """One section of the report: a chart under a title and a note."""

    title: str
    note: str
    chart: Chart
