import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError
from tests.support import facts_of, model_of, work_through

ROWS = pd.DataFrame({"x": [0.1, 0.2, 0.3, 0.4, 0.5], "job": ["é", np.nan, "a", "b", "c"]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        found = self.path == "/version" and self.server.version
        self.answer(200 if found else 404, self.server.version or "")

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
        self.server.batches.append(sent)
        self.server.token = self.headers["Authorization"]
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status is None:
            self.server.finished.wait()
        elif status == "trickle":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                while not self.server.finished.wait(0.05):
                    self.wfile.write(b" ")
        elif status == 200:
            self.answer(200, json.dumps(self.server.shape([row[0] for row in sent["data"]])))
        else:
            self.answer(status, f"refused {self.server.token}")

    def answer(self, status, text):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.version, server.batches, server.statuses = '{"version": "v1"}', [], []
        server.retry_after = "soon"
        server.shape, server.finished = lambda scores: {"predictions": scores}, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.mark.parametrize("redeployed", [False, True])
def test_a_whole_audit_fails_if_the_version_changes_while_scoring(server, tmp_path, redeployed):
    def answer(scores):
        server.version = '{"version": "v2"}' if redeployed else server.version
        return {"predictions": scores}

    server.shape = answer
    people = pd.DataFrame({"g": ["a", "b"] * 40, "x": [0.9, 0.1] * 40})
    keys = {"groups": "g", "features": "x", "model": f"http://127.0.0.1:{server.server_port}/predict"}
    if redeployed:
        with pytest.raises(InputError, match="from version 'v1' to 'v2'"):
            work_through(tmp_path, people, **keys)
    else:
        worked = work_through(tmp_path, people, **keys)
        assert (facts_of(worked.run, "provenance")["model_version"], worked.kinds["gap"].group) == ("v1", "b")


def connect(server, path="/v1/predict", model_version=None, **endpoint):
    address = f"http://127.0.0.1:{server.server_port}{path}"
    return model_of(model=address, features="x,job", model_version=model_version, endpoint=endpoint)


def test_rows_go_in_batches_and_come_back_in_order(server):
    assert list(connect(server, batch_rows=2).score(ROWS)) == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert server.batches[0] == {"columns": ["x", "job"], "data": [[0.1, "é"], [0.2, None]]}
    assert [len(batch["data"]) for batch in server.batches] == [2, 2, 1]


@pytest.mark.parametrize(
    "shape",
    [
        lambda scores: scores,
        lambda scores: {"scores": scores},
        lambda scores: [{"predicted_risk": each} for each in scores],
        lambda scores: {"predictions": [[1 - each, each] for each in scores]},
        lambda scores: {"predictions": [{"score": each, "note": "x"} for each in scores]},
    ],
)
def test_shapes_of_answer(server, shape):
    server.shape = shape
    assert list(connect(server).score(ROWS)) == [0.1, 0.2, 0.3, 0.4, 0.5]


@pytest.mark.parametrize("served", ["1.10\n", '"1.10"', '{"model_version": "1.10", "version": "api 2"}'])
def test_the_version_is_read_afresh(server, served):
    model = connect(server)
    server.version = served
    assert (model.version, model.read_version()) == ("v1", "1.10")


def test_types_survive_json(server):
    rows = pd.DataFrame({"x": pd.array([1, 0], dtype="Int64"), "job": pd.to_datetime(["2025-01-31", None])})
    connect(server).score(rows)
    assert json.dumps(server.batches[0]["data"]) == '[[1, "2025-01-31T00:00:00"], [0, null]]'


def test_a_release_number_is_the_models_only_away_from_mlflows_route(server):
    server.version = "3.18.2"
    assert (connect(server).version, connect(server, "/invocations").version) == ("3.18.2", "not given")


def test_no_version_needs_model_version(server):
    assert connect(server, model_version="mine").read_version() == "v1"
    server.version = None
    with pytest.raises(InputError, match="model_version"):
        connect(server)
    model = connect(server, model_version="mine")
    assert (model.version, model.read_version) == ("mine", None)


def test_a_busy_server_is_tried_again_a_bounded_number_of_times(server):
    model = connect(server, retries=1)
    server.statuses = [503]
    assert len(model.score(ROWS)) == 5
    server.statuses, server.batches = [503] * 9, []
    with pytest.raises(InputError, match="answered 503"):
        model.score(ROWS)
    assert len(server.batches) == 2


@pytest.mark.parametrize("manner", [None, "trickle"])
def test_a_silent_or_trickling_server_times_out(server, manner):
    server.statuses = [manner]
    with pytest.raises(InputError, match=r"no answer in 0\.5 s"):
        connect(server, timeout=0.5, retries=0).score(ROWS)


@pytest.mark.parametrize("field", ["a", "id", "status", "no", "prediction_id", "error_score"])
def test_a_record_of_one_unknown_field_is_no_decision(server, field):
    server.shape = lambda scores: [{field: 1} for _ in scores]
    with pytest.raises(InputError, match=f"only field is '{field}'"):
        connect(server).score(ROWS)


@pytest.mark.parametrize("answer", [{"score": {"a": 1}}, [{"a": 1}]])
def test_a_nested_answer_is_named(server, answer):
    server.shape = lambda scores: [answer for _ in scores]
    with pytest.raises(InputError, match="nested records"):
        connect(server).score(ROWS)


@pytest.mark.parametrize(
    ("field", "yes", "no"), [("decision", 1, 0), ("label", "yes", "no"), ("prediction", True, False)]
)
def test_a_default_cut_never_overrules_the_decision_beside_a_score(server, field, yes, no):
    server.shape = lambda scores: [{"score": 0.7, field: yes} for _ in scores]
    assert set(connect(server).score(ROWS)) == {0.7}
    server.shape = lambda scores: [{"score": 0.7, field: no} for _ in scores]
    with pytest.raises(InputError, match=f"'{field}'.*'score'.*0.5"):
        connect(server).score(ROWS)


def test_a_decision_beside_a_score_is_not_read_as_the_labels_class(server):
    address = f"http://127.0.0.1:{server.server_port}/predict"
    model = model_of(model=address, features="x,job", label="default", label_positive=0)
    server.shape = lambda scores: [{"score": 0.7, "decision": 1} for _ in scores]
    assert set(model.score(ROWS)) == {0.7}
    server.shape = lambda scores: [{"score": 0.7, "prediction": 1} for _ in scores]
    with pytest.raises(InputError, match=r"'prediction'.*'score'"):
        model.score(ROWS)


def test_decisions_in_a_list_of_their_own_are_checked_too(server):
    server.shape = lambda scores: {"scores": scores, "decisions": [one >= 0.5 for one in scores], "ms": 3}
    assert list(connect(server).score(ROWS)) == list(ROWS["x"])
    server.shape = lambda scores: {"predictions": [int(one > 0.2) for one in scores], "scores": scores}
    assert list(connect(server).score(ROWS)) == [0, 0, 1, 1, 1]
    server.shape = lambda scores: {"scores": scores, "decisions": [one > 0.2 for one in scores]}
    with pytest.raises(InputError, match=r"'decisions'.*'score'"):
        connect(server).score(ROWS)


def test_a_stopped_server(server):
    model = connect(server, retries=0)
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="cannot be reached"):
        model.score(ROWS)


def test_each_batch_must_be_answered_in_full(server):
    server.shape = lambda scores: scores[:1] if len(scores) == 3 else scores * 2
    with pytest.raises(InputError, match="1 value for 3 rows"):
        connect(server, batch_rows=3).score(ROWS)


def test_secrets_are_sent_but_never_shown(server, monkeypatch):
    monkeypatch.setenv("BIAS_AUDIT_MODEL_TOKEN", "open-sesame")
    server.statuses = [401]
    model = connect(server, "/predict?key=open-sesame")
    with pytest.raises(InputError, match="BIAS_AUDIT_MODEL_TOKEN") as raised:
        model.score(ROWS)
    assert (server.token, len(server.batches)) == ("Bearer open-sesame", 1)
    assert "sesame" not in f"{raised.value} {model}"


def test_a_rate_limit_is_waited_out(server, monkeypatch):
    model, waits = connect(server), []
    monkeypatch.setattr("time.sleep", waits.append)
    server.statuses, server.retry_after = [429, 429], "45"
    assert (len(model.score(ROWS)), waits) == (5, [45, 45])
    server.statuses, server.retry_after = [429], "Fri, 01 Jan 2100 00:00:00 GMT"
    with pytest.raises(InputError, match=r"busy.*wait"):
        model.score(ROWS)
