import shutil
from pathlib import Path

import pytest
from cardume.io.storage import locations
from cardume.io.storage.local import LocalStorage
from crashing import kill_at_every_step
from pyarrow import fs
from support import free_port

ON_VIEWFS = """
import sys
from crashing import kill_at_every_step
from pyspark.sql import SparkSession
from cardume.cli import main
from cardume.io.storage.hadoop import HadoopStorage
from cardume.io.storage.locations import locate
storage, parent = locate(SparkSession.builder.getOrCreate(), "/mount/steps")
assert isinstance(storage, HadoopStorage)
for storage.renames_atomically in (True, False):
    kill_at_every_step(storage, parent)
arguments = sys.argv[1:]
assert [main(arguments), main(arguments)] == [0, 0]
assert main([arguments[0], "viewfs:///mount/out/rows", *arguments[2:], "--column-prefix", "b"]) == 2
assert main(["predict", arguments[1], "/mount/predicted", "--model", "/mount/out"]) == 0
"""


@pytest.mark.exhaustive
def test_a_default_file_system_that_is_not_local(processes, workload, tmp_path):
    """A path with no scheme means Hadoop's default file system."""
    (script := tmp_path / "on_viewfs.py").write_text(ON_VIEWFS)
    (mount := tmp_path / "mount").mkdir()
    (mount / "points").symlink_to(workload.source)
    settings = {
        "fs.defaultFS": "viewfs:///",
        "fs.viewfs.mounttable.default.link./mount": f"file://{mount}",
    }
    flags = [
        word
        for key, value in settings.items()
        for word in ("--conf", f"spark.hadoop.{key}={value}")
    ]
    arguments = workload.arguments("kmeans", "/mount/out")
    arguments[1] = "/mount/points"
    status, log = processes.run(
        "spark-submit", *flags, "--conf", "spark.ui.enabled=false", script, *arguments, "--save-model",
        env={"PYTHONPATH": str(Path(__file__).parents[1])},
    )  # fmt: skip
    assert status == 0, log[-3000:]
    assert workload.method_of(mount / "out") == workload.method_of(mount / "predicted") == "kmeans"
    assert "holds the input" in log
    assert not Path("/mount").exists()


@pytest.mark.skipif(not shutil.which("minio"), reason="needs MinIO's server on the PATH")
def test_s3_through_arrow(processes, workload, tmp_path, monkeypatch):
    port, user, password = free_port(), "cardume", "only-for-this-test"
    addresses = [
        "--address",
        f"127.0.0.1:{port}",
        "--console-address",
        f"127.0.0.1:{free_port()}",
    ]
    environment = {
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    processes.serve(
        port, "minio", "server", "--quiet", *addresses, tmp_path / "store", env=environment
    )
    endpoint = f"http://127.0.0.1:{port}"
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password,
    }.items():  # fmt: skip
        monkeypatch.setenv(name, value)
    retries = fs.AwsStandardS3RetryStrategy(
        max_attempts=10
    )  # the server listens before it is ready
    options = {"endpoint_override": endpoint, "region": "us-east-1", "retry_strategy": retries}
    fs.S3FileSystem(allow_bucket_creation=True, **options).create_dir("results")

    bucket, parent = locations._with_arrow("s3a://results/nightly/")[1:]
    assert (bucket.uri(parent), bucket.renames_atomically) == ("s3a://results/nightly", False)
    kill_at_every_step(bucket, parent)

    # This Spark has no connector for S3, so its tasks must read and write by themselves.
    for file in workload.source.iterdir():
        bucket.write(f"/points/{file.name}", file.read_bytes())
    arguments = workload.arguments("dbscan", "s3a://results/out")
    arguments[1] = "s3a://results/points"
    status, log = processes.run("cardume", *arguments)
    assert status == 0, log
    for name in bucket.files("/out"):
        LocalStorage().write(f"{tmp_path}/out/{name}", bucket.read(f"/out/{name}"))
    assert workload.method_of(tmp_path / "out") == "dbscan"
