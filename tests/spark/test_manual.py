"""Runs the examples of each page of the manual, which must print what the page shows."""

import sys

import pytest
from support import ROOT

sys.path.append(str(ROOT / "scripts"))
from examples import BLOCK, PAGES, Examples, without_times


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda path: path.stem
)
@pytest.mark.slow
def test_a_page_shows_what_its_examples_print(spark, without_spark, page, tmp_path):
    text = page.read_text()
    assert without_times(Examples(tmp_path).with_output(text)) == without_times(text)
