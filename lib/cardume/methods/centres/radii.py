"""How far from its centre a row may lie and still fit its cluster."""

import operator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from cardume.data.weighted import WeightedBlock
from cardume.engine.dataset import Passes
from cardume.methods.centres.model import CentreModel
from cardume.numeric.arrays import Floats, Ints

M = TypeVar("M", bound=CentreModel)

_COVERAGE = 0.99  # the share of the training rows that the radii hold
_STEPS_PER_DOUBLING = 64
_RATIOS = 2.0 ** np.arange(-4, 20, 1 / _STEPS_PER_DOUBLING)


def with_radii(model: M, passes: Passes[Any], typical: Floats) -> M:
    """Return the model with a radius for each cluster, and the share of rows beyond the radii.

    Each radius is the cluster's `typical` distance times one common ratio: the least of `_RATIOS`
    that covers 99% of the rows. One pass finds it from a histogram.
    """

    def histogram(block: WeightedBlock) -> Ints:
        assigned = model.assign(block.points)
        with np.errstate(divide="ignore", invalid="ignore"):
            doublings = np.log2(assigned["apart"] / (typical * _RATIOS[0])[assigned["cluster"]])
        steps = np.ceil(np.nan_to_num(doublings * _STEPS_PER_DOUBLING).clip(0, len(_RATIOS) - 1))
        return np.bincount(steps.astype(np.int64), minlength=len(_RATIOS))

    counts = passes.aggregate(histogram, operator.add)
    within = np.cumsum(counts) / counts.sum()
    step = np.searchsorted(within, _COVERAGE)
    return replace(
        model, radii=typical * _RATIOS[step] * (1 + 1e-9), misfit_share=float(1 - within[step])
    )
