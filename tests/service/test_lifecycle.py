"""Starting, stopping and dying. A store that accepts a connection and never answers holds a worker still."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.run.publish.receiver import receiving
from tests.service.client import needs_extra, serving
from tests.service.processes import eventually
from tests.support import Stored, file_hashes, main, manifest_of

pytestmark = [pytest.mark.slow, needs_extra]
STALLED = "s3://stalled/eval.parquet"


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(180)
        yield listener


def stalling(folder, silent, *flags):
    endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
    return serving(folder, "--allow", "s3://stalled", *flags, AWS_ENDPOINT_URL=endpoint, TMPDIR=str(folder))


@pytest.mark.parametrize(
    ("variables", "flags", "words"),
    [
        ({"BIAS_AUDIT_TOKEN": " "}, [], "Set BIAS_AUDIT_TOKEN"),
        ({}, [], "Change --port"),
        ({}, ["--port", "70000"], "from 0 to 65535"),
        ({}, ["--allow", "absent"], "--allow: there is no folder"),
        ({}, ["--outputs", f"{__file__}/runs"], "--outputs: cannot write"),
        ({"BIAS_AUDIT_MLFLOW_SECRET": "s", "MLFLOW_TRACKING_URI": ""}, [], "Set MLFLOW_TRACKING_URI"),
    ],
)
def test_it_does_not_start_badly(tmp_path, silent, monkeypatch, capsys, variables, flags, words):
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    for name, value in ({"BIAS_AUDIT_TOKEN": "t", "BIAS_AUDIT_MLFLOW_SECRET": ""} | variables).items():
        monkeypatch.setenv(name, value)
    assert main(["serve", "--port", str(silent.getsockname()[1]), "--outputs", str(tmp_path), *flags]) == 2
    assert words in capsys.readouterr().err


def test_a_kill_lists_nothing_half_written_and_a_restart_loses_nothing(tmp_path, data):
    uri = (data / "unfair.csv").as_uri()
    with receiving() as hook, ThreadPoolExecutor(1) as pool:
        hook.otherwise = 404
        variables = {"BIAS_AUDIT_INCIDENT_WEBHOOK": hook.address, "TMPDIR": str(tmp_path)}
        with serving(tmp_path, "--allow", data, **variables) as first:
            kept = first.evaluate(uri, "kept").json()
            eventually(lambda: "was not delivered" in first.process.log.read_text(), first.process)
            pool.submit(first.evaluate, uri, "cut")
            eventually(lambda: list(first.outputs.glob("*_cut")), first.process)
            os.killpg(first.process.pid, signal.SIGKILL)

        hook.otherwise = 200
        with serving(tmp_path, **variables) as second:
            assert second.call("GET", f"evaluations/{kept['evaluation_id']}").json() == kept
            for one in second.listed():
                run = Stored(second.outputs / one["evaluation_id"])
                assert "report.html" in manifest_of(run)["files"]
                assert file_hashes(run.folder) == manifest_of(run)["files"]
            eventually(lambda: (200, kept["evaluation_id"]) in [post[:2] for post in hook.posts])


def test_time_is_bounded_and_the_worker_is_free_afterwards(tmp_path, silent):
    with stalling(tmp_path, silent, "--timeout", "1", "--workers", "1", "--queue", "0") as service:
        for _ in range(2):
            answer = service.evaluate(STALLED)
            assert answer.status_code == 503
            assert "stopped after 1 second" in answer.json()["detail"]
        assert service.listed() == []
        assert not list(tmp_path.glob("bias-audit-*"))


def test_a_full_service_refuses_and_a_stopped_one_tells_its_callers(tmp_path, silent):
    with (
        stalling(tmp_path, silent, "--workers", "1", "--queue", "0") as service,
        ThreadPoolExecutor(1) as pool,
    ):
        waiting = pool.submit(service.evaluate, STALLED)
        with silent.accept()[0]:
            assert "queue" in service.evaluate(STALLED).json()["detail"]
            service.process.terminate()
            assert (waiting.result().status_code, service.process.wait(60)) == (503, 0)
        assert "Traceback" not in service.process.log.read_text()


def test_a_worker_does_not_outlive_a_killed_service(tmp_path, silent):
    with stalling(tmp_path, silent) as service, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(service.evaluate, STALLED)
        with silent.accept()[0]:
            assert list(tmp_path.glob("bias-audit-*"))
            service.process.kill()
            assert isinstance(waiting.exception(), requests.ConnectionError)
            eventually(lambda: not list(tmp_path.glob("bias-audit-*")))
