"""Suggests eps from the k-distance curve: how far sampled rows must reach to be core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.layout import Layout
from cardume.data.sampling import sample_of
from cardume.data.weighted import WeightedBlock, WeightedPoints, open_weighted_points
from cardume.engine.scope import cache_scope
from cardume.errors import InputError
from cardume.methods.clustering import FitContext
from cardume.methods.dbscan.fit import cluster_in_tiles
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import DBSCANSettings, SuggestSettings
from cardume.numeric.arrays import Floats
from cardume.progress import Timer
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.neighbours import closest, nearest, neighbour_weights_at
from cardume.spelling import spell

SAMPLE_ROWS = (200, 4_000)  # rows, least and most
MAX_MIN_POINTS = 10_000
_NEIGHBOUR_VALUES = 2_000_000  # coordinates of the sample's neighbours, which the driver gathers
_LINEAR_DIMENSIONS = 8  # with more, the time of DBSCAN tends to the square of the rows
_FEW_ROWS = 50_000
_STEPS = 200
_TRIMMED = 0.99  # the farthest rows would flatten the rest of the curve
_FACTORS = (0.5, 0.7, 1, 1.4, 2)


class EpsEstimate(NamedTuple):
    """What DBSCAN would find at one eps, as estimated from the sample."""

    eps: float | str  # as `dbscan` takes it
    core: float  # the share of the rows that would be core
    noise: float  # the share that would be noise


class EpsOutcome(NamedTuple):
    """What DBSCAN finds at one eps, on all rows."""

    eps: float | str
    clusters: int
    noise: float  # the share of the rows
    largest: float  # the largest cluster's share of the rows


@dataclass(frozen=True)
class Suggestion:
    """The suggested eps, the prospects at it and around it, and the curve that it came from."""

    eps: float | str
    prospects: list[EpsEstimate]
    curve: Floats  # k-distances (haversine: metres) at evenly spaced shares of the rows
    sampled: int
    rows: int
    outcomes: Sequence[
        EpsOutcome
    ] = ()  # for each of the prospects, unless that would take too long


def find_knee(rows: Rows, layout: Layout, settings: SuggestSettings) -> Suggestion:
    """Suggest the eps at the knee of the k-distance curve.

    Sampled rows are measured against all rows: one pass finds the curve, and another the prospects.
    """
    neighbourhood = Neighbourhood.fit(rows, layout, settings, eps=None)
    min_points = neighbourhood.min_points
    radius = neighbourhood.radius.within(math.inf)
    if not 2 <= min_points <= MAX_MIN_POINTS:
        raise InputError(
            f"to suggest an eps, {spell('min_points')} must be from 2 to {MAX_MIN_POINTS:,}"
        )
    size = int(np.clip(_NEIGHBOUR_VALUES // (min_points * len(radius.along)), *SAMPLE_ROWS))
    with open_weighted_points(
        rows, lambda block: neighbourhood.locate(block).points, settings.partitions
    ) as all_points:
        sample, _ = sample_of(all_points, size, settings.seed)
        around = partial(closest, sample.points, radius=radius, min_weight=neighbourhood.min_weight)
        neighbours = all_points.passes.aggregate(
            lambda block: around(_counted(neighbourhood, block))[0],
            lambda a, b: around(CountedPoints.stack([a, b]))[0],
        )
        k_distances = neighbourhood.space.to_distances(around(neighbours)[1])
        order = np.argsort(k_distances)
        shares = np.cumsum(sample.each_weight[order]) / sample.each_weight.sum()
        curve = k_distances[order[np.searchsorted(shares, (np.arange(_STEPS) + 0.5) / _STEPS)]]
        eps = _rounded_up(_knee(curve, k_distances, min_points))
        tried = [float(f"{eps * factor:.3g}") for factor in _FACTORS]
        if settings.eps:
            tried = sorted(set(map(settings.distance.parse_length, settings.eps)))
        prospects = _prospects(
            all_points, neighbourhood, sample, k_distances, neighbours.points, tried
        )
    return Suggestion(
        neighbourhood.space.metric.format_length(eps),
        prospects,
        curve,
        len(sample.points),
        rows.count,
    )


def try_each(
    rows: Rows, layout: Layout, settings: SuggestSettings, found: Suggestion
) -> list[EpsOutcome]:
    """Run DBSCAN at the eps of each prospect. Where that is quadratic, it must be asked for."""
    if not settings.eps and rows.dimensions > _LINEAR_DIMENSIONS and rows.count > _FEW_ROWS:
        return []
    given = {settings.distance.parse_length(eps): eps for eps in settings.eps or ()}
    tried = [given[length] for length in sorted(given)] or [each.eps for each in found.prospects]
    outcomes = []
    for eps in tried:
        one = DBSCANSettings.from_values(settings.values() | {"eps": eps})
        with cache_scope():
            result = cluster_in_tiles(rows, layout, one, FitContext(Timer(quiet=True)))
        noise = result.statistics["noise"] / rows.count
        outcomes.append(EpsOutcome(eps, result.count, noise, float(result.shares.max(initial=0))))
    return outcomes


def _counted(neighbourhood: Neighbourhood, block: WeightedBlock) -> CountedPoints:
    return CountedPoints(block.points, neighbourhood.units(block.weights))


def _knee(curve: Floats, k_distances: Floats, min_points: int) -> float:
    """Return the distance where the curve lies farthest below its chord (Satopää and others 2011)."""
    positive = k_distances[(k_distances > 0) & (k_distances < np.inf)]
    if not len(positive):
        if (k_distances == 0).any():
            why = f"have {min_points} copies, so any eps will do"
        else:
            why = f"never have {min_points} neighbours"
        raise InputError(f"there is no eps to suggest: the sampled rows {why}")
    curve = curve[curve < np.inf]
    curve = curve[: math.ceil(_TRIMMED * len(curve))]
    if not len(curve):
        return float(np.median(positive))
    sag = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return max(float(curve[len(curve) - 1 - sag[::-1].argmax()]), float(positive.min()))


def _rounded_up(value: float) -> float:
    """Round up to three digits, and strictly above the value.

    On a lattice, distances that should be equal differ in their last bits, and eps must cover them
    all.
    """
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.ceil(value / unit * (1 + 1e-6)) * unit:.3g}")


def _prospects(
    all_points: WeightedPoints,
    neighbourhood: Neighbourhood,
    sample: WeightedBlock,
    k_distances: Floats,
    neighbours: Floats,
    tried: list[float],
) -> list[EpsEstimate]:
    """Estimate the shares of core and noise rows at each eps that is tried.

    A sampled row that is not core has all its neighbours in `neighbours`. It is noise if none is
    core.
    """
    radii = [neighbourhood.radius.within(neighbourhood.space.to_radius(eps)) for eps in tried]
    min_weight = neighbourhood.min_weight
    weights = all_points.passes.aggregate(
        lambda block: np.array(
            neighbour_weights_at(neighbours, _counted(neighbourhood, block), radii, min_weight)
        ),
        lambda a, b: np.minimum(a + b, min_weight),
    )
    prospects = []
    for eps, radius, totals in zip(tried, radii, weights, strict=True):
        nearest_core = nearest(sample.points, neighbours[totals == min_weight], radius)[:, 0]
        noise = (k_distances > eps) & (nearest_core < 0)
        shares = np.average([k_distances <= eps, noise], axis=1, weights=sample.each_weight)
        prospects.append(
            EpsEstimate(neighbourhood.space.metric.format_length(eps), *shares.tolist())
        )
    return prospects
