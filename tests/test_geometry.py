import math

import numpy as np
import pytest
from cardume.numeric.fixedpoint import quanta_for, sum_by_group, to_floats
from cardume.spatial.many_centres import nearest_centres
from cardume.spatial.ward import cut, ward_linkage
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score
from support import blobs


@settings(max_examples=300)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1.0, 0.1, 1e-30, 1e40]),
    st.sampled_from([0, 1e9]),
    st.booleans(),
)
def test_the_nearest_centre_is_exact_and_ties_go_to_the_smallest(seed, unit, offset, outlier):
    random = np.random.default_rng(seed)
    dimensions, k = random.choice([1, 2, 3, 9, 70]), random.integers(1, 70)
    points, centres = ((random.integers(-3, 4, (n, dimensions)) + offset) * unit for n in (77, k))
    if outlier:
        points[0] *= 1e45
        centres[0] *= 1e20
    squares = sum((points[:, None, axis] - centres[:, axis]) ** 2 for axis in range(dimensions))
    expected = [min(range(k), key=lambda c: (row[c], *centres[c])) for row in squares]
    labels, found = nearest_centres(points, centres)
    assert list(labels) == expected
    np.testing.assert_allclose(found, squares.min(axis=1), rtol=1e-13)


@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=30), st.randoms())
def test_fixed_point_sums_are_exact_in_any_order(values, random):
    magnitudes = [abs(value) for value in values if value] or [0.0]
    quanta = quanta_for(max(magnitudes), min(magnitudes), len(values))

    def limbs():
        return sum_by_group(np.array(values), np.zeros(len(values), np.int64), 1, quanta)

    before = limbs()
    random.shuffle(values)
    np.testing.assert_array_equal(limbs(), before)
    assert math.fsum([*values, *(-before[0] * quanta)]) == 0 or abs(before).max() > 2**53
    assert to_floats(before, quanta)[0] == pytest.approx(
        math.fsum(values), abs=max(magnitudes) * 1e-15
    )


@pytest.mark.parametrize(("rows", "dimensions"), [(2, 1), (33, 2), (700, 5)])
def test_ward_equals_scipy(rows, dimensions):
    points = blobs(rows, dimensions)
    theirs = hierarchy.ward(points)
    pairs, heights = ward_linkage(points, np.ones(rows))
    np.testing.assert_allclose(heights, theirs[:, 2])
    for k in (1, 2, rows // 2, rows):
        assert adjusted_rand_score(cut(pairs, k), hierarchy.cut_tree(theirs, k).ravel()) == 1


def test_ward_with_weights_and_ties():
    points, weights = blobs(60), np.arange(60) % 3 + 1
    repeated = hierarchy.ward(np.repeat(points, weights, axis=0))[:, 2]
    np.testing.assert_allclose(ward_linkage(points, weights.astype(float))[1], repeated[-59:])
    lattice = np.indices((9, 9)).reshape(2, -1).T.astype(float).copy()
    assert len(set(cut(ward_linkage(lattice, np.ones(81))[0], 7))) == 7
