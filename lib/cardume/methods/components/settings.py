"""The options and settings of connected components."""

from dataclasses import dataclass

from cardume.options.kinds import number
from cardume.options.option import Option
from cardume.options.settings import MethodSettings, setting
from cardume.options.shared import PARTITIONS

THRESHOLD = Option(
    "threshold",
    number(-1e100, 1e100),
    "a line counts only if its similarity is at least this, or its distance at most this",
)


@dataclass(frozen=True, kw_only=True)
class ComponentsSettings(MethodSettings):
    """The settings of connected components."""

    threshold: float | None = setting(THRESHOLD)

    @classmethod
    def options(cls) -> tuple[Option, ...]:  # type: ignore[override]
        """Return the options, without the scaling that only points have."""
        return THRESHOLD, PARTITIONS
