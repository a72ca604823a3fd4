"""Spark Connect servers on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyspark
from support import free_port, wait_for_port


def as_flags(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


@contextmanager
def connect_server(settings):
    """A process of its own, so that the tests have no JVM to fall back on."""
    port = free_port()
    binding = {
        "spark.connect.grpc.binding.port": port,
        "spark.connect.grpc.binding.address": "127.0.0.1",
    }
    flags = as_flags(settings | binding)
    server = [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    submit = f"{pyspark.__path__[0]}/bin/spark-submit"
    with subprocess.Popen(
        [submit, "--master", "local[2]", *flags, *server],
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": pyspark.__path__[0]},
    ) as process:
        try:
            wait_for_port(port)
            yield f"sc://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def restricted(url):
    """Stand before a server, and refuse what a serverless one does. Yield a URL and the refusals."""
    import grpc
    from pyspark.sql.connect import proto

    refusals = []

    def refusal(method, data):
        if method == "AnalyzePlan":
            kind = proto.AnalyzePlanRequest.FromString(data).WhichOneof("analyze")
            return kind in ("persist", "unpersist", "get_storage_level") and kind
        if method == "Config":
            operation = proto.ConfigRequest.FromString(data).operation
            kind = operation.WhichOneof("op_type")
            is_hidden = any(
                word in str(operation) for word in ("spark.driver.", "grpc.", "PerBatch")
            )
            return (kind in ("set", "unset") or is_hidden) and f"conf.{kind}"
        if method == "ExecutePlan":
            plan = proto.ExecutePlanRequest.FromString(data).plan
            is_caching = plan.root.catalog.HasField("cache_table")
            return (is_caching or plan.command.HasField("checkpoint_command")) and "checkpoint"
        return None

    class Forwarder(grpc.GenericRpcHandler):
        def service(self, details):
            method = details.method.rpartition("/")[2]

            def forward(requests, context):
                if method != "AddArtifacts":
                    requests = [next(requests)]
                    if refused := refusal(method, requests[0]):
                        refusals.append(refused)
                        context.abort(grpc.StatusCode.UNIMPLEMENTED, f"{refused} is not supported")
                try:
                    yield from channel.stream_stream(details.method)(iter(requests))
                except grpc.RpcError as error:
                    context.set_trailing_metadata(error.trailing_metadata())
                    context.abort(error.code(), error.details())

            return grpc.stream_stream_rpc_method_handler(forward)

    sizes = [(f"grpc.max_{way}_message_length", 2**27) for way in ("send", "receive")]
    with grpc.insecure_channel(url.removeprefix("sc://"), sizes) as channel:
        server = grpc.server(ThreadPoolExecutor(16), [Forwarder()], options=sizes)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"sc://127.0.0.1:{port}", refusals
        finally:
            server.stop(0)
