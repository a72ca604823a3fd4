"""What an option is: a name, a kind of value, a default and a line of help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cardume.errors import InputError
from cardume.spelling import as_flag, spell


@dataclass(frozen=True)
class Kind:
    """The values that an option takes. `convert` accepts text too, and raises on a bad value."""

    description: str
    convert: Callable[[Any], Any]
    metavar: str | None  # None for a switch
    annotation: str  # the Python type of its values, for generated signatures
    repeatable: bool = False


@dataclass(frozen=True)
class Option:
    """One option, from which every front end makes its flag, param or keyword."""

    name: str
    kind: Kind
    help: str
    default: Any = None
    required: bool = False
    for_points: bool = False  # whether it has no meaning for an edge list
    is_length: bool = False  # whether its value is a distance between rows, perhaps with a unit

    @property
    def flag(self) -> str:
        """Return the name on the command line."""
        return as_flag(self.name)

    @property
    def documentation(self) -> str:
        """Return the help, with the default if there is one to show."""
        if self.required:
            return f"{self.help}; required"
        if self.default is None or self.default == "" or self.default is False:
            return self.help
        return f"{self.help}; default: {self.default}"

    def check(self, value: Any, called: str | None = None) -> Any:
        """Return the value in its own type, or the default for None. Raise if it is not allowed."""
        called = called or spell(self.name)
        if value is None:
            if self.required:
                raise InputError(f"{called} is required: {self.help}")
            return self.default
        try:
            return self.kind.convert(value)
        except (TypeError, ValueError, OverflowError, LookupError):
            raise InputError(f"{called} must be {self.kind.description}, not {value!r}") from None
