"""Lake tables through a session's connector. The tests' session has none."""

import json

import pytest
from cardume.io.spark import connectors


@pytest.mark.short
@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_session_without_the_connector_gives_none(spark, tmp_path, kind):
    assert connectors.read_with_connector(spark, kind, f"file://{tmp_path}") is None


def test_the_iceberg_connector_is_given_the_current_metadata_file(spark, tmp_path, monkeypatch):
    root = tmp_path / "a b%41"
    (root / "metadata").mkdir(parents=True)
    for version in (0, 1):
        metadata = {"location": f"file:{root}", "table-uuid": "a", "last-updated-ms": version}
        (root / f"metadata/0000{version}-a.metadata.json").write_text(json.dumps(metadata))
    monkeypatch.setattr(connectors, "_load", lambda spark, kind, uri: uri)
    loaded = connectors.read_with_connector(spark, "iceberg", f"file://{root}")
    assert loaded == f"file://{root}/metadata/00001-a.metadata.json"


def test_a_connector_that_fails_is_not_taken_for_absent(spark, tmp_path):
    with pytest.raises(Exception, match="PATH_NOT_FOUND"):
        connectors.read_with_connector(spark, "parquet", f"file://{tmp_path}/missing")
