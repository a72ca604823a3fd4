"""The report: its contents, its place in a result, and how a browser takes it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from cardume.cli import main
from support import SAMPLES, blobs

HOSTILE = ["<script>", '</script>"><img src=x onerror=alert(1)> & {{ 7*7 }}']


def text_of(run):
    assert run.status == 0, run.err
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    return page.partition("<script>")[0]  # which is where the code starts


def titles(page):
    return re.findall("<h2>(.*?)</h2>", page)


def data_of(page):
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])


@pytest.mark.parametrize(
    "file_format", [pytest.param("parquet", marks=pytest.mark.short), "csv", "json"]
)
def test_with_the_run_and_afterwards(cardume, parquet, file_format):
    points = np.vstack([blobs(1500), [[np.nan, 1]]])
    options = "--features x* --eps 0.4 --partitions 3 --on-invalid keep --column-prefix c_"
    options += f" --format {file_format}"
    run = cardume("dbscan", source := parquet(points), options)
    assert main(["report", str(run.folder)]) == main(["report", str(run.folder)]) == 0
    afterwards = text_of(run)
    during = text_of(cardume("dbscan", source, options, "--report --overwrite"))
    expected = [
        "The points",
        "The clusters",
        "What sets each cluster apart",
        "Cluster sizes",
        "The k-distance curve",
        "Tiles",
        "Options",
    ]
    assert titles(during) == titles(afterwards) == expected
    assert data_of(during)["table"] == data_of(afterwards)["table"]
    assert re.findall("<b>.*", during) == re.findall("<b>.*", afterwards)


def test_what_sets_clusters_apart(cardume, parquet):
    random = np.random.default_rng(0)
    table = random.normal(size=(600, 9))
    table[:200, 7] = 82_000 + 1000 * random.normal(size=200)
    page = text_of(cardume("kmeans", parquet(table), "--features x* --k 2..4 --report"))
    assert titles(page)[4:6] == ["The choice of k", "The fit by k"]
    assert "principal components" in page
    first = re.search(
        r'(?s)Cluster 1</h3>.*?"name">(.*?)<.*?<b>(.*?)<.*?all: (.*?)<.*?verdict marked">(.*?)<',
        page,
    )
    assert first.groups() == (
        "x7",
        f"{table[:200, 7].mean():,.0f}",
        f"{table[:, 7].mean():,.0f}",
        "much higher",
    )


def test_repairs_drift_and_odd_inputs(cardume, parquet, tmp_path):
    trained = cardume(
        "kmeans",
        parquet(blobs(300)),
        "--features x* --k 20 --init random-partition --report --save-model",
    )
    assert "clusters repaired" in text_of(trained)
    again = cardume(
        "predict",
        tmp_path / "points",
        ["--model", trained.folder, "--report"],
        output=tmp_path / "again",
    )
    assert "Drift" in titles(text_of(again))
    assert main(["report", str(again.folder)]) == 0
    odd = {
        "none": np.empty((0, 2)),
        "one": np.ones((1, 3)),
        "line": np.arange(9.0),
        "vast": [[1e300, 0], [-1e300, 0], [0, 0]],
    }
    for name, points in odd.items():
        page = text_of(
            cardume(
                "dbscan",
                parquet(points, name),
                "--features x* --eps 1 --min-points 1 --report --overwrite",
            )
        )
        assert ("no valid rows" in page) == (name == "none")
        assert not re.search(r"\b(nan|inf)\b", page.partition("<script")[0])


def test_a_feature_that_stayed_text_and_a_flat_curve(cardume, tmp_path):
    (tmp_path / "in.csv").write_text("x,y\n1.5,2\nabc,3\n2.5,4\n4,4\n")
    run = cardume("mixture", tmp_path / "in.csv", "--features x,y --k 1 --on-invalid keep")
    assert main(["report", str(run.folder)]) == 0
    assert "Likelihood by iteration" not in titles(text_of(run))


def test_a_failed_report_leaves_the_labels(cardume, parquet, monkeypatch):
    monkeypatch.setattr("cardume.report.page.make_report", lambda *_: 1 / 0)
    run = cardume("dbscan", parquet(blobs(50)), "--features x* --eps 1 --report")
    assert (run.status, len(pd.read_parquet(run.folder / "rows"))) == (1, 50)
    assert "its report failed" in run.err


def test_only_our_own_page_is_replaced(cardume, parquet, tmp_path, capsys):
    run = cardume("dbscan", parquet(blobs(50)), "--features x* --eps 1")
    (run.folder / "report.html").write_text("mine")
    assert main(["report", str(run.folder)]) == main(["report", str(tmp_path / "points")]) == 2
    assert re.search("did not write\n.*not a finished result", capsys.readouterr().err)
    assert cardume("dbscan", tmp_path / "points", "--features x* --eps 1 --overwrite").refused(
        "report.html"
    )
    assert text_of(run) == "mine"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="install the browser extra")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )


@pytest.fixture
def visit(browser):
    """Open a result's report. It must make no request, and have no error, until the test ends."""
    events = []

    def open_page(run, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        address = (run.folder / "report.html").as_uri()
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.on("console", lambda said: said.type == "error" and events.append(said.text))
        page.on("pageerror", lambda error: events.append(error))
        page.on("dialog", lambda dialog: events.append(dialog))
        page.goto(address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert events == []


def ranges(page):
    """What the map shows: of x, then of y."""
    return np.array(
        page.evaluate(
            "['xaxis', 'yaxis'].map(axis => document.getElementById('map').layout[axis].range)"
        )
    )


@pytest.mark.usefixtures("without_spark")
class TestInABrowser:
    def test_picking_a_cluster_zooms_the_map(self, visit, cardume):
        options = "--features lat,lon --eps 50m --min-points 20 --outlines --report"
        run = cardume("dbscan", SAMPLES / "ais_ny_harbor.parquet", options, "--aggregate min(seen)")
        assert titles(text_of(run))[:3] == ["The points", "The clusters", "Cluster sizes"]
        assert "Tiles" not in titles(text_of(run))
        page = visit(run)
        assert "ais_ny_harbor.parquet" in page.inner_text("header")
        assert page.inner_text("#scale").endswith(" km")

        page.click("#rows th:has-text('min_seen') button")
        clusters = run.table("clusters")
        picked = clusters.loc[int(page.inner_text("#rows td"))]
        assert picked.min_seen == clusters.min_seen.max()
        page.click("#rows td")
        page.wait_for_selector("#scale:text-matches(' m$')")
        (west, east), (south, north) = ranges(page)
        assert west < picked.min_lon <= picked.max_lon < east
        assert south < picked.min_lat <= picked.max_lat < north
        assert north - south < 0.01

    def test_true_proportions_across_the_antimeridian(self, visit, cardume, tmp_path):
        angles = np.linspace(0, 2 * np.pi, 500)  # a circle on the ground at 60° north
        ring = {"lat": 60 + np.sin(angles), "lon": (2 * np.cos(angles)) % 360 - 180}
        pd.DataFrame(ring).to_parquet(tmp_path / "ring.parquet")
        run = cardume("dbscan", tmp_path / "ring.parquet", "--features lat,lon --eps 9km --report")
        box = visit(run).locator("#map .points").first.bounding_box()
        assert box["width"] / box["height"] == pytest.approx(1, abs=0.02)

    @pytest.mark.parametrize(
        ("command", "options"),
        [
            ("kmeans", "--k 2..5"),
            ("dbscan", "--eps 0.3 --group-by key"),
            ("dbscan", "--eps 0.0001"),
        ],
    )
    def test_markup_stays_text_on_a_narrow_screen(self, visit, cardume, tmp_path, command, options):
        table = pd.DataFrame(blobs(1000), columns=HOSTILE).assign(key=HOSTILE * 500)
        table.to_parquet(tmp_path / "in.parquet")
        run = cardume(command, tmp_path / "in.parquet", "--features <* --report", options)
        page = visit(run, width=360)
        assert ", ".join(HOSTILE) in page.inner_text("h1")
        assert page.text_content("#map .ytitle") == HOSTILE[1]
        if "key" in options:
            assert set(HOSTILE) <= set(page.locator("#rows td").all_inner_texts())
        assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
