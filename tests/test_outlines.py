"""Outlines cover their rows and follow their shapes, as Shapely judges them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from cardume.cli import main
from cardume.spatial.outlines import Grids, outline_cells
from hypothesis import given
from hypothesis import strategies as st
from support import ball, blobs

pytestmark = pytest.mark.usefixtures("without_spark")


def outline(points):
    grids = Grids.over(points.min(0)[None], points.max(0)[None], wraps=False)
    return outline_cells(grids.occupied(points, np.zeros(len(points), np.int64)), grids)[1][0]


@pytest.fixture
def outlined(tmp_path):
    """Run a command with --outlines, check that each covers its rows, and return the clusters."""

    def run(table, words, axes=("x", "y")):
        table.to_parquet(tmp_path / "in.parquet")
        command, *options = words.split()
        paths = [str(tmp_path / "in.parquet"), str(tmp_path / "out")]
        assert main([command, *paths, *options, "--outlines", "--overwrite"]) == 0
        clusters = gpd.read_parquet(tmp_path / "out/clusters").set_index("cluster")
        rows = pd.read_parquet(tmp_path / "out/rows").query("cluster >= 0")
        assert len(rows)
        assert clusters.is_valid.all()
        assert set(clusters.geom_type) <= {"Polygon", "MultiPolygon"}
        points = shapely.points(rows[list(axes)].to_numpy())
        assert shapely.covers(clusters.geometry[rows.cluster].array, points).all()
        return clusters

    return run


@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 3, 30, 300, 5000]),
    st.sampled_from([0, 1e-6, 1, 1e9]),
    st.sampled_from([0, 1e7]),
    st.booleans(),
)
def test_any_points_are_covered_by_a_valid_polygon(seed, rows, height, offset, on_a_lattice):
    points = blobs(rows, seed=seed).round(0 if on_a_lattice else 9) * [1, height] + offset
    polygon = outline(points)
    assert (polygon.geom_type, polygon.is_valid) == ("Polygon", True)
    assert shapely.intersects_xy(polygon, *points.T).all()


@pytest.mark.parametrize("rows", [1000, 100_000])
@pytest.mark.parametrize("turn", [1, 0.6])
def test_a_ring_and_a_crescent_are_hollow(rows, turn):
    random = np.random.default_rng(0)
    around = random.uniform(0.9, 1, rows) * np.exp(2j * np.pi * random.uniform(0, turn, rows))
    polygon = outline(points := np.column_stack([around.real, around.imag]))
    assert polygon.area < shapely.multipoints(points).convex_hull.area / 2


@pytest.mark.parametrize(
    "words",
    [
        "dbscan --eps 0.5 --partitions 3",
        "dbscan --eps 0.1 --scale standard --group-by half",
        "kmeans --k 5 --weight half",
        "kmeans --k 3 --group-by half",
        "kmedoids --k 3",
        "mixture --k 3",
        "hdbscan",
        "hierarchical --k 4",
        "mst --k 4",
        "spectral --k 3",
    ],
)
def test_each_method(outlined, words):
    table = pd.DataFrame(blobs(600), columns=["x", "y"]).assign(half=np.arange(600) % 2)
    assert outlined(table, f"{words} --features x,y").crs is None


@pytest.mark.parametrize("features", ["lat,lon", "lon,lat"])
def test_the_antimeridian_and_the_pole(outlined, features):
    fiji = np.random.default_rng(0).uniform([-18, 179], [-16, 181], (900, 2))
    pole = np.column_stack([np.full(360, 89.9), np.arange(360)])
    table = pd.DataFrame(np.vstack([fiji, pole]), columns=["lat", "lon"])
    table["lon"] = (table.lon + 180) % 360 - 180
    clusters = outlined(table, f"dbscan --eps 50km --features {features}", ("lon", "lat"))
    assert clusters.crs.is_geographic
    assert clusters.geom_type[0] == "MultiPolygon"
    assert clusters.geometry[0].area == pytest.approx(4, rel=0.15)
    assert shapely.box(-180, -90, 180, 90).covers(clusters.geometry.array).all()


def test_text_formats_hold_wkt_and_three_features_are_refused(tmp_path, capsys):
    pd.DataFrame(blobs(200, 3), columns=list("xyz")).to_csv(tmp_path / "in.csv", index=False)
    words = ["kmeans", str(tmp_path / "in.csv"), str(tmp_path / "out"), "--k", "2", "--outlines"]
    assert main([*words, "--features", "x,y,z"]) == 2
    assert "needs two features" in capsys.readouterr().err
    assert main([*words, "--features", "x,y", "--format", "csv"]) == 0
    clusters = pd.read_csv(next((tmp_path / "out/clusters").glob("*.csv")))
    assert (shapely.area(shapely.from_wkt(clusters.geometry)) > 1).all()


@pytest.mark.parametrize("rows", [300, 1000, 3000, 30_000])
@pytest.mark.parametrize("hole", [0, 0.5])
def test_only_true_holes_are_left_open(rows, hole):
    points = ball(rows, 2, 1)
    polygon = outline(points[np.hypot(*points.T) >= hole])
    assert len(polygon.interiors) == bool(hole)
    assert polygon.area == pytest.approx(np.pi * (1 - hole**2), rel=0.15)
