"""Runs the examples of each guide, which must print what the page shows."""

import sys

import pytest
from support import ROOT

sys.path.append(str(ROOT / "scripts"))
from examples import Examples, without_times

PAGES = [*sorted((ROOT / "docs/guides").glob("*.md")), ROOT / "docs/embeddings.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_page_shows_what_its_examples_print(spark, without_spark, page, tmp_path):
    text = page.read_text()
    assert without_times(Examples(tmp_path).with_output(text)) == without_times(text)
