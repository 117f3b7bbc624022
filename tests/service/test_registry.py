import base64
import hmac
import json
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.service.client import bias_audit, needs_extra, serving
from tests.service.conftest import mlflow_server
from tests.service.processes import eventually, free_ports
from tests.support import main

pytestmark = [pytest.mark.slow, needs_extra, pytest.mark.xdist_group("registry and S3")]
SECRET = "secret-of-the-registry"


def connected(folder, data, address, **variables):
    variables |= {"BIAS_AUDIT_MLFLOW_SECRET": SECRET, "MLFLOW_TRACKING_URI": address}
    return serving(folder, "--allow", data, **variables)


@pytest.fixture(scope="module")
def service(tmp_path_factory, data, registry):
    with connected(tmp_path_factory.mktemp("service"), data, registry.address) as started:
        yield started


@pytest.fixture
def subscribed(service, registry):
    address = f"{service.api}/webhooks/mlflow"
    hook = registry.client.create_webhook("bias-audit", address, ["model_version.created"], secret=SECRET)
    yield hook
    registry.client.delete_webhook(hook.webhook_id)


def register(registry, name, path, **tags):
    """The columns are tags of the model, and the data is a tag of the version."""
    columns = {"protected_features": "gender", "prediction_column": "prediction", "label_column": "outcome"}
    registry.client.create_registered_model(
        name, {f"bias_audit.{key}": value for key, value in columns.items()}
    )
    tags |= {"dataset_uri": path.as_uri()} if path else {}
    own = {f"bias_audit.{key}": value for key, value in tags.items()}
    run = registry.client.create_run("0").info
    registry.client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags=own)


def outcome(registry, name):
    def settled():
        tags = registry.client.get_model_version(name, "1").tags
        tags = {key.removeprefix("bias_audit."): value for key, value in tags.items()}
        return tags.get("status") in ("passed", "failed", "error") and tags

    return eventually(settled)


def announce(service, name, *, secret=SECRET, age=0, action="created"):
    body = json.dumps({"entity": "model_version", "action": action, "data": {"name": name, "version": "1"}})
    sent = str(int(time.time()) - age)
    signature = base64.b64encode(
        hmac.digest(secret.encode(), f"d1.{sent}.{body}".encode(), "sha256")
    ).decode()
    headers = {
        "X-MLflow-Delivery-Id": "d1",
        "X-MLflow-Timestamp": sent,
        "X-MLflow-Signature": f"v1,{signature}",
    }
    return service.call("POST", "webhooks/mlflow", data=body, headers=headers).status_code


def idle(service):
    eventually(lambda: not list(service.outputs.glob("registrations/*.json")), service.process)


def test_registering_evaluates_once_and_writes_back(service, registry, subscribed, data, tmp_path):
    register(registry, "fraud", data / "unfair.csv")
    assert [announce(service, "fraud") for _ in range(2)] == [202, 202]
    tags = outcome(registry, "fraud")
    assert (tags["status"], tags["overall_pass"], tags["verdict"]) == ("failed", "false", "do_not_deploy")
    artifacts = Path(registry.client.download_artifacts(tags["run_id"], "", str(tmp_path)))
    assert {"report.html", "model_card.md", "incident.json"} <= {path.name for path in artifacts.iterdir()}
    result = json.loads((artifacts / "evaluation.json").read_text())
    assert (result["model_version"], result["groups"][0]["dir"]) == ("1", 0.5)

    idle(service)
    assert announce(service, "fraud") == 202
    idle(service)
    assert [one["evaluation_id"] for one in service.listed(model_id="fraud")] == [tags["evaluation_id"]]
    assert outcome(registry, "fraud") == tags

    # The same name and number, announced by MLflow alone, are now another model.
    registry.client.delete_registered_model("fraud")
    register(registry, "fraud", data / "fair.csv")
    assert outcome(registry, "fraud")["status"] == "passed"


@pytest.mark.parametrize(
    ("name", "file", "tags", "words"),
    [
        ("untagged", None, {"verdict": "no_gap_found"}, "Tag it with bias_audit.dataset_uri"),
        ("outside", "../private.csv", {}, "--allow"),
        ("misspelt", "fair.csv", {"advers": "true"}, "Did you mean 'adverse'"),
    ],
)
def test_a_version_that_cannot_be_evaluated_says_why(registry, subscribed, data, name, file, tags, words):
    register(registry, name, file and data / file, **tags)
    found = outcome(registry, name)
    assert (found["status"], found["overall_pass"], found.get("verdict")) == ("error", "false", None)
    assert words in found["reason"]


def test_only_a_fresh_signed_creation_counts(service, registry, subscribed):
    assert announce(service, "other", secret="wrong") == 401
    assert announce(service, "other", age=3600) == 401
    assert service.call("POST", "webhooks/mlflow", json={}).status_code == 401
    assert announce(service, "other", action="deleted") == 200
    assert registry.client.test_webhook(subscribed.webhook_id).response_status == 202
    idle(service)
    assert "The registry has no example_model version 1" in service.process.log.read_text()


def test_an_announcement_outlasts_a_registry_that_is_down_and_a_restart(registry, data, tmp_path):
    register(registry, "patient", data / "fair.csv")
    down = f"http://user:passw0rd@127.0.0.1:{free_ports(1)[0]}"
    with connected(tmp_path, data, down, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0") as first:
        assert announce(first, "patient") == 202
        eventually(lambda: "Next try" in first.process.log.read_text(), first.process)
        assert "passw0rd" not in first.process.log.read_text()
    with connected(tmp_path, data, registry.address):
        assert outcome(registry, "patient")["status"] == "passed"


def test_the_command_does_the_same_without_a_webhook(registry, data, tmp_path):
    register(registry, "manual", data / "unfair.csv", protected_features='["gender", "age_band"]')
    flags = ("--allow", data, "--outputs", tmp_path, "--gate", "--json")
    done = bias_audit("evaluate", "manual", "1", *flags, MLFLOW_TRACKING_URI=registry.address)
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert (len(result["intersectional"]), result["incident"]) == (2, True)
    assert outcome(registry, "manual")["evaluation_id"] == result["evaluation_id"]


def test_a_version_that_does_not_exist_is_bad_input(registry, data, tmp_path, capsys):
    assert main(["evaluate", "absent", "2", "--allow", str(data), "--outputs", str(tmp_path)]) == 2
    assert "no absent version 2" in capsys.readouterr().err


def test_the_verdict_is_written_whether_or_not_the_files_reach_s3(registry, s3, data, tmp_path):
    client = registry.client
    if usual := client.get_experiment_by_name("bias-audit"):
        client.rename_experiment(usual.experiment_id, "set aside")
    experiment = client.create_experiment("bias-audit", "s3://ml-data/artifacts")
    register(registry, "direct", data / "unfair.csv")
    variables = s3 | {
        "MLFLOW_TRACKING_URI": registry.address,
        "MLFLOW_S3_ENDPOINT_URL": s3["AWS_ENDPOINT_URL"],
    }
    command = ("evaluate", "direct", "1", "--allow", data, "--outputs", tmp_path)
    try:
        done = bias_audit(*command, **variables, AWS_SECRET_ACCESS_KEY="wr0ng")
        tags = outcome(registry, "direct")
        assert (done.returncode, tags["status"], tags["verdict"]) == (0, "failed", "do_not_deploy")
        assert tags["upload_error"] in done.stderr and "wr0ng" not in done.stderr
        assert [run.info.status for run in client.search_runs([experiment])] == ["FAILED"]

        assert bias_audit(*command, **variables).returncode == 0
        tags = outcome(registry, "direct")
        assert "upload_error" not in tags and client.get_run(tags["run_id"]).info.status == "FINISHED"
    finally:
        client.rename_experiment(experiment, "straight to S3")
        if usual:
            client.rename_experiment(usual.experiment_id, "bias-audit")


def test_a_version_never_passes_on_the_registered_models_data(registry, subscribed, data):
    tags = {
        "dataset_uri": (data / "fair.csv").as_uri(),
        "protected_features": "gender",
        "prediction_column": "prediction",
    }
    registry.client.create_registered_model("heir", {f"bias_audit.{key}": one for key, one in tags.items()})
    registry.client.create_model_version("heir", "s3://ml-data/heir")
    found = outcome(registry, "heir")
    assert (found["status"], found["overall_pass"]) == ("error", "false")
    assert "no data of its own" in found["reason"]


def test_no_cell_reaches_the_tags_or_the_log(service, registry, subscribed, data):
    (data / "emails.csv").write_text("gender,prediction,outcome\nf,ann@example.org,1\nm,bo@example.org,0\n")
    register(registry, "emails", data / "emails.csv")
    found = outcome(registry, "emails")
    idle(service)
    assert found["status"] == "error" and "Check prediction_column" in found["reason"]
    assert "example.org" not in str(found) + service.process.log.read_text()


@contextmanager
def in_workspace(name):
    from mlflow.utils.workspace_context import WorkspaceContext

    with WorkspaceContext(name):
        yield


def test_an_event_is_settled_in_its_own_workspace(data, tmp_path):
    """Two workspaces each have a version 1 of `twin`."""
    files = {"default": "fair.csv", "cards": "unfair.csv"}
    with (
        mlflow_server(tmp_path, MLFLOW_ENABLE_WORKSPACES="true") as registry,
        connected(tmp_path, data, registry.address) as service,
    ):
        client, address = registry.client, f"{service.api}/webhooks/mlflow"
        client.create_workspace("cards")
        for name, file in files.items():
            tags = {
                "dataset_uri": (data / file).as_uri(),
                "protected_features": "gender",
                "prediction_column": "prediction",
            }
            with in_workspace(name):
                client.create_webhook("bias-audit", address, ["model_version.created"], secret=SECRET)
                client.create_registered_model("twin")
                client.create_model_version(
                    "twin", "s3://ml-data/twin", tags={f"bias_audit.{key}": one for key, one in tags.items()}
                )
        for name, status in zip(files, ("passed", "failed"), strict=True):
            with in_workspace(name):
                found = outcome(registry, "twin")
                assert found["status"] == status and client.list_artifacts(found["run_id"])
                assert "a positive value of “prediction”" in found["favourable"]
