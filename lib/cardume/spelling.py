"""Options as each front end spells them: `--min-points`, `minPoints` or `min_points`.

Code below the front ends names an option in a message through `spell`. The front end that is running
has chosen the spelling, which also follows the work onto threads and executors.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Spelling = Callable[[str, object], str]  # from an option's name, and a value or None

_COLUMN_PARAMS = {
    "features": "featuresCol",
    "weight": "weightCol",
    "time": "timeCol",
    "edges": "edgeCols",
    "id": "idCol",
    "cluster": "predictionCol",
    "truth": "truthCol",
}
_SCIKIT_LEARN_NAMES = {
    "min_samples": "min_points",
    "n_components": "k",
    "n_clusters": "k",
    "cluster_selection_method": "selection",
    "cluster_selection_epsilon": "selection_eps",
    "random_state": "seed",
    "n_init": "restarts",
    "n_jobs": "threads",
    "n_neighbors": "neighbors",
    "sample_weight": "weight",
    "covariance_type": "covariance",
    "reg_covar": "covariance_floor",
    "distance_threshold": "height",
    "means_init": "initial_centers",
}


def as_flag(option: str, value: object = None) -> str:
    """Spell an option for the command line."""
    flag = "--" + option.replace("_", "-")
    return flag if value is None else f"{flag} {value}"


def as_keyword(option: str, value: object = None) -> str:
    """Spell an option for `cardume.local`."""
    return _assignment({"cluster": "labels"}.get(option, option), value)


def as_param(option: str, value: object = None) -> str:
    """Spell an option for a Spark stage."""
    first, *rest = option.split("_")
    camel_case = first + "".join(word[0].upper() + word[1:] for word in rest)
    return _assignment(_COLUMN_PARAMS.get(option, camel_case), value)


def as_scikit_learn(parameters: Collection[str]) -> Spelling:
    """Return the spelling of an estimator that has these parameters."""
    known = {*parameters, "sample_weight"}
    theirs = {ours: name for name, ours in _SCIKIT_LEARN_NAMES.items() if name in known}
    return lambda option, value: _assignment(theirs.get(option, option), value)


def _assignment(name: str, value: object) -> str:
    if value is None:
        return name
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)


def current_spelling() -> Spelling:
    """Return the spelling of the front end that is running."""
    return _spelling.get()


@contextmanager
def spelled_with(spelling: Spelling) -> Iterator[None]:
    """Choose how messages spell options, within a block or a decorated function."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def spell(option: str, value: object = None) -> str:
    """Return an option, and perhaps a value for it, as the caller would type them."""
    return _spelling.get()(option, value)


def did_you_mean(unknown: str, known: Collection[str], spelling: Spelling) -> str:
    """Return the end of a message that suggests one of the known names, or nothing."""

    def letters(name: str) -> str:
        return name.replace("-", "").replace("_", "").lower()

    ours = [
        spelling(option, None)
        for theirs, option in _SCIKIT_LEARN_NAMES.items()
        if letters(theirs) == letters(unknown) and spelling(option, None) in known
    ]
    guesses = ours or get_close_matches(unknown, known, 1)
    return f"; did you mean {guesses[0]}?" if guesses else ""


def suggests_keywords(spelling: Spelling) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function answer an unknown keyword with the name that was probably meant."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        known = inspect.signature(function).parameters.keys()
        owner = function.__qualname__.partition(".")[0].removesuffix("Params").removesuffix("Init")

        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            for name in keywords.keys() - known:
                hint = did_you_mean(name, known, spelling)
                raise TypeError(f"{owner} takes no argument {name!r}{hint}")
            return function(*arguments, **keywords)

        return checked

    return decorate
