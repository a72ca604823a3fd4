"""Lengths and durations, as people write them."""

import re

EARTH_RADIUS = 6_371_008.8  # metres, the mean
_METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344}
_ISO_DURATION = (
    r"P(?=.*\d)(?:([\d.]+)W)?(?:([\d.]+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?"
)
_SPELLED = {"meter": "m", "metre": "m", "kilometer": "km", "kilometre": "km", "mile": "mi"}


def metres(text: str) -> float:
    """Return a length such as 1.5km in metres, or raise ValueError or KeyError."""
    number, unit = re.split(r"\s*(?=[a-z]+$)", text.strip().lower(), maxsplit=1)
    return float(number) * _METRES[_SPELLED.get(unit.removesuffix("s"), unit)]


def microseconds(text: str) -> float:
    """Return a duration such as 10min, 1.5 hours, 2d 6h, 00:10:00 or PT10M in microseconds.

    Anything else raises ValueError, as do months and years, whose lengths vary.
    """
    if iso := re.fullmatch(_ISO_DURATION, text):  # pandas misreads their fractions
        amounts = zip(iso.groups(), (604_800e6, 86_400e6, 3_600e6, 60e6, 1e6), strict=True)
        return float(round(sum(float(amount or 0) * length for amount, length in amounts)))
    if re.search(r"\d\s*M\b|,|^P", text):  # a month, or a minute? 1.5, or 15?
        raise ValueError(text)
    import pandas as pd  # slow to load, and rarely needed

    spelled = re.sub(r"(?<![a-z])(w|weeks?|d)\b", lambda unit: unit[1][0].upper(), text.lower())
    return pd.Timedelta(spelled) / pd.Timedelta(microseconds=1)
