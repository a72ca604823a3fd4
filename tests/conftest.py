import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support", "crashing")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def without_spark(monkeypatch):
    """Have the command run on threads, also if an earlier test has left a session."""
    monkeypatch.setattr("cardume.cli.entry.is_spark_expected", lambda _: False)
