"""What the specs of the methods with k centres share."""

from dataclasses import replace
from typing import TypeVar

from cardume.methods.centres.settings import CentreSettings
from cardume.methods.spec import Method
from cardume.options.kinds import values_of_k

S = TypeVar("S", bound=CentreSettings)


class CentreMethod(Method[S]):
    """A method with k centres."""

    has_model = True

    def for_few_points(self, settings: S, points: int) -> S | None:
        """Return settings whose k goes no higher than the group's distinct points."""
        least = min(values_of_k(settings.k or points)[0], points)
        return replace(settings, k=f"{least}..{points}") if points else None
