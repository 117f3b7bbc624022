import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from pyarrow import fs

from tests.run.publish.receiver import receiving
from tests.service.client import serving
from tests.service.processes import OFFLINE, environment, eventually, free_ports, program, running
from tests.service.tables import selecting


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """An allowed folder, with a `private.csv` beside it."""
    folder = tmp_path_factory.mktemp("data") / "allowed"
    folder.mkdir()
    for name, women in (("fair", 94), ("unfair", 50), ("../private", 70)):
        selecting(women).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def service(tmp_path_factory, data):
    """It serves every module in the group "service"."""
    flags = ("--allow", data, "--queue", "6")
    folder = tmp_path_factory.mktemp("service")
    with receiving() as hook, serving(folder, *flags, BIAS_AUDIT_INCIDENT_WEBHOOK=hook.address) as started:
        started.webhook = hook
        yield started


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS, with `ml-data/fraud/eval.parquet`, a folder of parts, a sibling prefix and a lake table."""
    weed, folder = program("seaweedfs", "weed"), tmp_path_factory.mktemp("s3")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -master.peers=none -master.telemetry=false"
    flags += (
        " -master.volumeSizeLimitMB=8 -volume.max=50 -volume.minFreeSpace=1MiB -filer.localSocket=filer.sock"
    )
    flags += " -s3 -s3.port.iceberg=0 -s3.localSocket=s3.sock"
    command = [weed, "server", *flags.split(), *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    # It takes its keys from the AWS variables.
    with (
        running(command, folder / "weed.log", environment()) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        eventually(lambda: requests.get(endpoint, timeout=5).status_code, process)
        eventually(lambda: _fill(endpoint), process)
        yield {"AWS_ENDPOINT_URL": endpoint}
    for port in ports.values():
        for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
            leftover.unlink()


def _fill(endpoint):
    store = fs.S3FileSystem(
        access_key=OFFLINE["AWS_ACCESS_KEY_ID"],
        secret_key=OFFLINE["AWS_SECRET_ACCESS_KEY"],
        region=OFFLINE["AWS_REGION"],
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    store.create_dir("ml-data")
    objects = {"fraud/eval": 94, "fraud/parts/a": 40, "fraud/parts/b": 60, "fraud-private/eval": 70}
    for key, women in objects.items():
        with store.open_output_stream(f"ml-data/{key}.parquet") as stream:
            stream.write(selecting(women).to_parquet())
    for key in ("lake/data/0.parquet", "lake/metadata/1.metadata.json"):
        store.copy_file("ml-data/fraud/eval.parquet", f"ml-data/{key}")
    return True


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as started:
        yield started


@contextmanager
def mlflow_server(folder, **settings):
    """An MLflow server that may send webhooks over plain HTTP to loopback, and a client of it."""
    from cryptography.fernet import Fernet

    mlflow = program("mlflow", "mlflow")
    python = Path(mlflow).resolve().with_name("python")
    if not python.exists() or subprocess.run([python, "-c", "import flask, sqlalchemy"]).returncode:
        pytest.skip("only MLflow's client is installed; .ci/servers.sh installs the server")
    [port] = free_ports(1)
    command = [mlflow, "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", folder / "artifacts"]
    variables = environment(
        MLFLOW_WEBHOOK_SECRET_ENCRYPTION_KEY=Fernet.generate_key().decode(),
        MLFLOW_WEBHOOK_ALLOWED_SCHEMES="http",
        MLFLOW_WEBHOOK_ALLOW_PRIVATE_IPS="true",
        MLFLOW_WEBHOOK_CACHE_TTL="0",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        **settings,
    )
    address = f"http://127.0.0.1:{port}"
    with running(command, folder / "mlflow.log", variables) as process, pytest.MonkeyPatch.context() as patch:
        for name, value in (OFFLINE | {"MLFLOW_TRACKING_URI": address}).items():
            patch.setenv(name, value)
        from mlflow import MlflowClient

        eventually(lambda: requests.get(f"{address}/health", timeout=5).ok, process)
        yield SimpleNamespace(client=MlflowClient(address, address), address=address)
