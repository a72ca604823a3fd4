"""Translates scikit-learn's parameters and input, and refuses what has no translation."""

import inspect
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cardume.errors import InputError
from cardume.metrics import METRICS
from cardume.numeric.arrays import Floats
from cardume.numeric.parallel import cores
from cardume.spelling import as_scikit_learn, spelled_with

_OUR_METRICS = {name: name for name in METRICS} | {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Translating:
    """The base of the estimators, which stands before scikit-learn's own class."""

    # The parameters that are read, or that cannot change the result. The others must be left out.
    _SUPPORTED: ClassVar[Collection[str]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = False
        tags.array_api_support = False
        return tags

    @contextmanager
    def _fitting(
        self, X: Any, least_rows: int = 1, allow_nan: bool = False, accept_sparse: bool = False
    ) -> Iterator[Any]:
        """Yield X as an array. Within the block, errors name parameters as scikit-learn does."""
        unsupported = self._unsupported()
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name, None)
            is_default = isinstance(value, str | int | float | None) and value == parameter.default
            if name in unsupported and not is_default:
                self._refuse(name, "leave it out")
        # Cardume looks for NaN anyway, so scikit-learn's search runs only to word the error.
        X = validate_data(
            self,
            X,
            accept_sparse=accept_sparse,
            dtype="numeric",
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
        )
        try:
            with spelled_with(as_scikit_learn(vars(self))):
                yield X
        except InputError:
            assert_all_finite(X, allow_nan=allow_nan, input_name="X")
            raise

    @classmethod
    def _unsupported(cls) -> set[str]:
        """Return the parameters of scikit-learn's own class that Cardume cannot honour."""
        theirs = [base for base in cls.__mro__ if base.__module__.startswith("sklearn.")]
        return set(inspect.signature(theirs[0]).parameters) - set(cls._SUPPORTED)

    def _new_rows(self, X: Any) -> Floats:
        """Return the rows to predict, after the checks of their names and number of features."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return np.require(X, requirements=["W", "A"])

    def _refuse(self, name: str, remedy: str) -> None:
        value = getattr(self, name)
        shown = f"{name}={value!r}" if isinstance(value, str | int | float | None) else name
        raise InputError(f"Cardume's {type(self).__name__} does not support {shown}; {remedy}")

    def _metric(self, power: float | None = None) -> str:
        """Return our name for the parameter `metric`. `power` is Minkowski's."""
        metric = vars(self)["metric"]
        if metric == "minkowski" and power not in (None, *_BY_POWER):
            self._refuse("p", "use 1, 2 or infinity")
        found = _BY_POWER[power or 2] if metric == "minkowski" else _OUR_METRICS.get(metric)
        if found is None:
            self._refuse("metric", f"use one of {', '.join(METRICS)}")
        return str(found)


def in_our_units(X: Any, metric: str) -> tuple[Any, float]:
    """Return the rows, and our distance for one of theirs: scikit-learn's globe is in radians."""
    if metric != "haversine":
        return X, 1.0
    return np.degrees(X, dtype=np.float64), METRICS[metric].unit


def as_length(distance: float, unit: float) -> float | str:
    """Return one of scikit-learn's distances as an option of ours."""
    return distance if unit == 1 else f"{float(distance * unit)!r}m"


def seed_of(random_state: Any) -> int:
    """Return a whole number as it is, and otherwise draw a seed, as scikit-learn would."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def threads_of(n_jobs: int | None) -> int | None:
    """Return the cores to use. None means all, as does -1; -2 means all but one."""
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(cores() + 1 + n_jobs, 1)


def weights_of(sample_weight: Any, X: Any) -> Floats | None:
    """Return a weight for each row, or None if there are none."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(X), sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (len(X),):
        raise InputError(f"sample_weight has the shape {weights.shape}, and X has {len(X):,} rows")
    if not weights.any():
        raise InputError("sample_weight must have at least one weight that is not zero")
    return weights
