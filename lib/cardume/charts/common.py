"""The kinds of chart that several panels share."""

from collections.abc import Sequence

from cardume.charts.chart import ACCENT, Axis, Chart

MAX_BARS = 48
_NAMED_BARS = 16  # at most so many bars have a label


def bar_chart(label: str, numbers: Sequence[int], up: Axis) -> Chart:
    """Return an empty chart for bars at x = 0, 1, ..., which are labelled with `numbers`."""
    step = len(numbers) // (_NAMED_BARS + 1) + 1
    named = tuple(enumerate(map(str, numbers)))[::step]
    if max(numbers) > 99:  # longer labels need more space
        named = named[::2]
    margin = max(0, 6 - len(numbers)) / 2 + 0.6  # keeps a few bars from filling the plot
    return Chart(Axis(label, -margin, len(numbers) - 1 + margin, named=named), up)


def pluralise(count: int, thing: str) -> str:
    """Return a count in words, such as "no edges", "1 edge" or "2 edges"."""
    ending = "" if count == 1 else "s"
    return f"{count or 'no'} {thing}{ending}"


def has_moved(values: Sequence[float]) -> bool:
    """Return whether the values differ by enough to make a curve worth showing."""
    return max(values) - min(values) > 1e-4 * max(map(abs, values))


def curve_chart(across: str, x: Sequence[int], up: str, y: Sequence[float]) -> Chart:
    """Return a line chart of y against x, with a dot at each point if there are few.

    `across` and `up` are the labels of the two axes.
    """
    chart = Chart(Axis(across, min(x) - 0.4, max(x) + 0.4, whole=True), Axis(up)).line(x, y)
    if len(x) <= 40:
        for a, b in zip(x, y, strict=True):
            chart.dot(a, b, ACCENT, f"{across} {a}: {b:.6g}")
    return chart
