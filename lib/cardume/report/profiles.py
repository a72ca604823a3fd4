"""Describes what sets each of the largest clusters apart, by feature and in the input's units."""

from typing import NamedTuple

import numpy as np

from cardume.charts.chart import format_size, spelled
from cardume.charts.legend import Legend
from cardume.report.sample import ReportSample

_MAX_TRAITS = 6
_VERDICTS = ((1, "much "), (0.35, ""))  # from so many standard deviations of all rows


class Trait(NamedTuple):
    """How one feature's mean in a cluster compares with its mean over all rows."""

    name: str
    mean: str
    overall: str
    verdict: str
    # As percentages of the range of all rows: the cluster's 10th and 90th percentiles, its mean,
    # and the overall mean.
    marks: list[float]


class Profile(NamedTuple):
    """One cluster's entry in the report."""

    title: str
    colour: str
    size: str
    traits: list[Trait]


def profile_clusters(sample: ReportSample, legend: Legend) -> list[Profile]:
    """Return a profile of each featured cluster.

    If there are many features, it shows those whose means lie the most standard deviations from the
    overall means.
    """
    features, means = sample.features, sample.means
    size = abs(features).max(axis=0) + 1e-300
    deviations = (features / size).std(axis=0) * size
    low, high = np.quantile(features[:: len(features) // 50_000 + 1], [0.005, 0.995], axis=0)

    profiles = []
    for at, cluster in enumerate(legend.featured.tolist()):
        members = features[sample.labels == cluster]
        traits = []
        z_scores = np.divide(
            means[at] - means[-1], deviations, np.zeros(len(size)), where=deviations > 1e-12 * size
        )
        shown = (
            range(len(z_scores))
            if len(z_scores) <= _MAX_TRAITS
            else np.argsort(-abs(z_scores))[:_MAX_TRAITS]
        )
        for axis in shown:
            middle = (
                np.quantile(members[:, axis], [0.1, 0.9]) if len(members) else [means[at, axis]] * 2
            )
            span = high[axis] - low[axis] or 1
            marks = (np.array([*middle, means[at, axis], means[-1, axis]]) - low[axis]) / span
            resolution = deviations[axis] / 20
            traits.append(
                Trait(
                    name=sample.names[axis],
                    mean=spelled(sample.means[at, axis], resolution),
                    overall=spelled(sample.means[-1, axis], resolution),
                    verdict=_verdict(z_scores[axis]),
                    marks=(100 * marks.clip(0, 1)).round(1).tolist(),
                )
            )
        weight = legend.sizes[cluster]
        share = f"{weight / legend.sizes.sum():.1%}"
        if (sample.labels < 0).any():
            share += " of the clustered"
        caption = f"{format_size(weight)} · {share}"
        profiles.append(Profile(legend.title(cluster), legend.colour(cluster), caption, traits))
    return profiles


def _verdict(deviations: float) -> str:
    """Return the words for a mean that is so many standard deviations above the overall mean."""
    for least, word in _VERDICTS:
        if abs(deviations) >= least:
            return word + ("higher" if deviations > 0 else "lower")
    return "typical"
