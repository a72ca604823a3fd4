"""Installed into an empty environment, outside the checkout, the command runs."""

import subprocess
import sys

import pytest
from support import ROOT, SAMPLES


@pytest.mark.cluster  # it takes a minute, and a package index
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs(source, tmp_path):
    def run(*words):
        return subprocess.check_output(list(map(str, words)), cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "venv")
    pip, cardume = (tmp_path / "venv/bin" / name for name in ("pip", "cardume"))
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", package)
        (package,) = tmp_path.glob("cardume-*.whl")
    run(pip, "install", "--quiet", "--no-compile", package)
    options = ["--features", "petal*", "--eps", "0.3", "--report"]
    assert "150 rows, 2 clusters" in run(
        cardume, "dbscan", SAMPLES / "iris_fisher.csv", "out", *options
    )
    assert (tmp_path / "out/report.html").exists()
