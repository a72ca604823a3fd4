"""Gaussian mixtures on the local engine, against scikit-learn's."""

import warnings

import numpy as np
import pytest
from cardume import local
from cardume.errors import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from support import REAL_DATA, assert_same_clusters, blobs, needs_real_data, real_table

FORMS = ["full", "diag", "tied", "spherical"]


def tilted(rows, dimensions, k, seed=0):
    random = np.random.default_rng(seed)
    group, shapes = (
        np.arange(rows) % k,
        random.normal(size=(k, dimensions, dimensions)) + 2 * np.eye(dimensions),
    )
    return (
        np.einsum("nij,nj->ni", shapes[group], random.normal(size=(rows, dimensions)))
        + 6 * random.normal(size=(k, dimensions))[group]
    )


def in_form(matrices, form):
    diagonals = np.einsum("kii->ki", matrices)
    return {"full": matrices, "tied": matrices[0], "diag": diagonals, "spherical": diagonals[:, 0]}[
        form
    ]


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 4, 5, 13]),
    st.integers(1, 4),
    st.sampled_from(FORMS),
    st.sampled_from([0, 1e-3]),
)
def test_equals_scikit_learn_from_the_same_start(seed, dimensions, k, form, tol):
    points = tilted(700, dimensions, k, seed)
    means = local.kmeans(points, k, init="kmeans++").centers
    start, found = (
        local.mixture(
            points,
            initial_centers=means,
            covariance=form,
            covariance_floor=1e-6,
            max_iter=steps,
            tol=tol,
        )
        for steps in (0, 15)
    )
    np.testing.assert_array_equal(start.centers, means)
    precisions = in_form(np.linalg.inv(start.covariances), form)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = GaussianMixture(
            k,
            covariance_type=form,
            max_iter=15,
            tol=tol,
            weights_init=start.weights,
            means_init=means,
            precisions_init=precisions,
        ).fit(points)
    assert (found.iterations, found.repairs) == (theirs.n_iter_, [])
    np.testing.assert_allclose(found.weights, theirs.weights_, atol=1e-9)
    np.testing.assert_allclose(found.centers, theirs.means_, atol=1e-8)
    np.testing.assert_allclose(in_form(found.covariances, form), theirs.covariances_, atol=1e-8)
    np.testing.assert_allclose(found.probabilities(points), theirs.predict_proba(points), atol=1e-8)
    assert (found.log_likelihood, found.bic) == pytest.approx(
        (theirs.score(points), theirs.bic(points))
    )


def known_sets():
    files = [*(REAL_DATA / "classic").glob("*.csv"), *(REAL_DATA / "shapes").glob("*.csv")]
    return [
        f"{file.parent.name}/{file.name}" for file in sorted(files) if "thesis" not in file.name
    ]


@needs_real_data
@pytest.mark.parametrize("name", known_sets())
def test_the_fit_is_as_likely_as_scikit_learns(name):
    table = real_table(name)
    k = (
        table.label[table.label != 0].nunique()
        + ("wine" in name or "iris" in name) * (table.label == 0).any()
        if "label" in table
        else 4
    )
    points = table.drop(columns=[column for column in table if "label" in column])
    points = points.fillna(points.median()).to_numpy(float)
    theirs = [GaussianMixture(k, random_state=seed).fit(points) for seed in range(10)]
    sound = [
        fit.score(points) for fit in theirs if fit.weights_.min() * len(points) > points.shape[1]
    ]
    # Where a feature is constant in a component, the floor sets the likelihood.
    assert (
        local.mixture(points, k, covariance_floor=1e-6).log_likelihood
        > np.median(sound or [-np.inf]) - 0.01
    )


def test_scaling_keeps_the_input_units():
    points = tilted(2000, 2, 3) * [1, 1000]
    found = local.mixture(points, 3, scale="standard")
    logs = [
        np.log(w) + multivariate_normal(m, c).logpdf(points)
        for w, m, c in zip(found.weights, found.centers, found.covariances, strict=True)
    ]
    assert found.log_likelihood == pytest.approx(logsumexp(logs, axis=0).mean())
    np.testing.assert_array_equal(found.labels, np.argmax(logs, axis=0))
    assert list(np.bincount(found.labels)) == sorted(np.bincount(found.labels), reverse=True)


@pytest.mark.parametrize("rows", [1500, 100_000])
def test_order_partitions_and_weights(rows):
    points, order, weight = (
        tilted(rows, 3, 4),
        np.random.default_rng(0).permutation(rows),
        1 + np.arange(rows) % 2,
    )
    expected = local.mixture(points, 4, weight=weight, threads=1)
    for partitions in (2, 7):
        found = local.mixture(
            points[order], 4, weight=weight[order], partitions=partitions, threads=3
        )
        np.testing.assert_array_equal(found.labels, expected.labels[order])
        np.testing.assert_allclose(found.covariances, expected.covariances, rtol=1e-9)
    pair = [
        local.mixture(x, initial_centers=points[:4], weight=w)
        for x, w in ((points, weight), (points.repeat(weight, axis=0), None))
    ]
    np.testing.assert_allclose(pair[0].covariances, pair[1].covariances, rtol=1e-8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("far", [1e3, 1e12])
def test_a_constant_column_and_an_outlier(form, far):
    points = np.column_stack([np.vstack([tilted(600, 2, 2), [far, far]]), np.full(601, 7.0)])
    found = local.mixture(points, 3, covariance=form)
    assert np.isfinite([found.log_likelihood, *found.probability]).all()
    assert (np.einsum("kii->ki", found.covariances) > 0).all()
    np.linalg.cholesky(found.covariances * (1 + 1e-9 * np.eye(3)))


def test_a_row_far_from_every_component():
    found = local.mixture(
        np.random.default_rng(0).normal(size=(2000, 1)) + np.arange(2000)[:, None] % 2 * 10,
        2,
        covariance="tied",
    )
    chances = found.probabilities([[1010.0], [-1000.0], [1e200]])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert [round(found.centers[at, 0]) for at in chances[:2].argmax(axis=1)] == [10, 0]


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_component_is_repaired(form):
    points = tilted(900, 2, 3)
    found = local.mixture(
        points, initial_centers=[points[0], points[1], [1e6, 1e6]], covariance=form
    )
    assert [(repair["kind"], repair["cluster"]) for repair in found.repairs] == [("empty", 2)]
    assert found.weights.min() > 0.05


def test_a_collapsed_component_is_repaired():
    points = np.vstack([tilted(900, 2, 3), [[22, 22]]])
    found = local.mixture(points, initial_centers=[points[0], points[1], [22, 22]])
    assert (found.repairs[0]["kind"], found.collapsed_components) == ("collapsed", 0)
    assert found.weights.min() > 0.05


def test_the_sweep_picks_by_bic():
    found = local.mixture(tilted(2400, 3, 4), "1..8")
    likelihoods = [line["log_likelihood"] for line in found.sweep]
    assert (len(found.centers), found.choice[:22]) == (4, "k 4 has the lowest BIC")
    assert (np.diff(likelihoods) > -1e-6).all()


def test_an_outlier_does_not_sway_the_sweep():
    assert len(local.mixture(np.vstack([tilted(1200, 3, 4), [[1e3] * 3]]), "1..7").centers) in (
        4,
        5,
    )


def test_vast_matrices_are_refused():
    with pytest.raises(InputError, match='covariance="diag"'):
        local.mixture(blobs(9, 3000), 2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-4, 1e-12])
def test_tiny_features_do_not_drown_in_the_regularisation(form, unit):
    points = tilted(900, 2, 3)
    plain, tiny = (local.mixture(points * each, 3, covariance=form) for each in (1, unit))
    np.testing.assert_array_equal(tiny.labels, plain.labels)
    np.testing.assert_allclose(tiny.covariances / unit**2, plain.covariances, rtol=1e-3, atol=1e-3)


def stops(third=(48.25, 16.42), third_deviation=1e-4):
    """Two GPS stops 100 m apart and a third, of 200 fixes each."""
    random = np.random.default_rng(0)
    places = [((48.2, 16.37), 1e-4), ((48.2009, 16.37), 1e-4), (third, third_deviation)]
    return np.vstack([random.normal(place, deviation, (200, 2)) for place, deviation in places])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-9, 1, 111_000])
@pytest.mark.parametrize("third", [(48.25, 16.42), (-33.9, 151.2), (1e7, 1e7)])
def test_near_stops_stay_apart_in_any_unit(form, unit, third):
    found = local.mixture(stops(third) * unit, 3, covariance=form)
    assert_same_clusters(found.labels, np.arange(600) // 200)
    deviations = np.sqrt(np.einsum("kii->ki", found.covariances))
    np.testing.assert_allclose(deviations, 1e-4 * unit, rtol=0.15)


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_wide_group_does_not_blur_narrow_ones(form, scale):
    found = local.mixture(stops((10, 100), 3), 3, covariance=form, scale=scale)
    assert_same_clusters(found.labels, np.arange(600) // 200)


@pytest.mark.parametrize("form", FORMS)
def test_a_given_floor_is_added_to_every_variance(form):
    found = local.mixture([[1, 2], [1, 2], [90, 90]], 2, covariance=form, covariance_floor=0.25)
    np.testing.assert_allclose(found.covariances, [0.25 * np.eye(2)] * 2, atol=1e-12)
    with pytest.raises(InputError, match="covariance_floor must be"):
        local.mixture(stops(), 3, covariance_floor=0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", ["none", "standard", "minmax", "robust"])
def test_a_column_of_rounding_errors_is_constant(form, scale):
    points = np.column_stack([[1, 2, 3, 4, 11, 12, 13, 14], [0.3, 0.1 + 0.2] * 4])
    found = local.mixture(points, 2, covariance=form, scale=scale)
    assert_same_clusters(found.labels, np.arange(8) // 4)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_epoch_microseconds_are_a_feature(scale):
    random, group = np.random.default_rng(0), np.arange(400) % 2
    times = 1.8e15 + (random.normal(size=400) * 20 + 300 * group).round()
    found = local.mixture(np.column_stack([times, random.normal(size=400)]), 2, scale=scale)
    assert_same_clusters(found.labels, group)


def side_by_side(rows, k, degrees, last_moved_by=0):
    """Groups with deviations of 20 and 1, which lie 8 apart, and each row's group."""
    group, angle = np.arange(rows * k) // rows, np.radians(degrees)
    points = np.random.default_rng(0).normal(size=(rows * k, 2)) * [20, 1]
    points[:, 1] += 8 * group + last_moved_by * (group == k - 1)
    return points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], group


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("degrees", [0, 20, 45, 110])
@pytest.mark.parametrize(("k", "last_moved_by"), [(2, 0), (4, 0), (3, 1e4)])
def test_thin_groups_are_found_at_any_angle(form, degrees, k, last_moved_by):
    points, group = side_by_side(400, k, degrees, last_moved_by)
    assert_same_clusters(local.mixture(points, k, covariance=form).labels, group)


def test_thin_groups_are_found_in_a_sweep_on_a_sample():
    points, group = side_by_side(40_000, 2, 45)
    found = local.mixture(points, "1..4")
    assert len(found.centers) == 2
    assert min(np.mean(found.labels == group), np.mean(found.labels != group)) < 1e-3


def in_a_row(rows, k, seed=0):
    """Round groups that lie 12 deviations apart."""
    points = np.random.default_rng(seed).normal(size=(rows, 2))
    return points + np.outer(np.arange(rows) % k, [12, 0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weight", [1 / 600, 1e-9, 0.5])
def test_weights_that_are_shares_leave_bic_as_it_is(form, weight):
    points = in_a_row(600, 3)
    found = local.mixture(points, "1..6", covariance=form, weight=np.full(600, weight))
    theirs = GaussianMixture(3, covariance_type=form, random_state=0).fit(points)
    assert (len(found.centers), found.bic) == (3, pytest.approx(theirs.bic(points), rel=1e-5))


def test_whole_weights_count_as_rows_in_bic():
    points, weight = in_a_row(600, 3), 1 + np.arange(600) % 4
    copies = points.repeat(weight, axis=0)
    expected = GaussianMixture(3, random_state=0).fit(copies).bic(copies)
    assert local.mixture(points, 3, weight=weight).bic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_bic_on_few_rows(form, seed):
    found = local.mixture(in_a_row(30, 2, seed), "1..8", covariance=form)
    assert_same_clusters(found.labels, np.arange(30) % 2)


def test_the_correction_is_that_of_aicc():
    # Hurvich and Tsai (1989): 2p(p + 1)/(n - p - 1), for a mean and a variance.
    line = local.mixture(in_a_row(30, 2)[:, :1], "1..2").sweep[0]
    assert line["corrected_bic"] - line["bic"] == pytest.approx(2 * 2 * 3 / (30 - 2 - 1), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_rounded_values_earn_no_components(seed):
    assert len(local.mixture(load_iris().data, "1..8", seed=seed).centers) == 2
    assert len(local.mixture((in_a_row(600, 3, seed) * 2).round(), "1..8").centers) == 3


def test_rounded_values_earn_no_components_under_a_given_floor():
    points = (in_a_row(600, 3) * 2).round()
    assert len(local.mixture(points, "1..8", covariance_floor=1e-6).centers) == 3


def test_a_sweep_with_fewer_rows_than_features():
    found = local.mixture(blobs(8, 12), "1..3")
    assert (len(found.centers), found.choice[:20]) == (1, "the rows are too few")
