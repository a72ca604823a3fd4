"""How many bytes may travel at once between the driver and the cluster."""

import re
from functools import lru_cache
from typing import NamedTuple

from pyspark.sql import SparkSession

from cardume.engine.spark.session import setting

_FETCH_BYTES = 96 * 2**20  # the driver's JVM holds several copies of them, in 1 GB by default
_MESSAGE_BYTES = 128 * 2**20  # that a Connect client sends, and that its server takes by default
_STEPS_PER_PLAN = 16


class Limits(NamedTuple):
    """Sizes in bytes that stay well within what a session allows."""

    fetch: int  # the results of one job
    closure: int  # a step's function; a plan holds those of all earlier steps too
    last_closure: int  # the function of a step that no other follows


@lru_cache(maxsize=8)
def limits_of(spark: SparkSession) -> Limits:
    """Return the limits that follow from the session's settings, or else from Spark's defaults."""
    results = _bytes(setting(spark, "spark.driver.maxResultSize")) or 2**30
    inbound = _bytes(setting(spark, "spark.connect.grpc.maxInboundMessageSize"))
    message = min(inbound or _MESSAGE_BYTES, _MESSAGE_BYTES)
    return Limits(min(_FETCH_BYTES, results // 4), message // _STEPS_PER_PLAN, message // 2)


def _bytes(text: str | None) -> int:
    """Return a size as Spark spells it, such as 512m, or 0 for none."""
    match = re.fullmatch(r"(\d+)([kmgtp]?)b?", (text or "").strip().lower())
    return int(match[1]) * 1024 ** " kmgtp".index(match[2] or " ") if match else 0
