"""Evaluate model versions in MLflow when they are registered, and write the result back."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from audit_lib.atomic import replace_file
from audit_lib.errors import InputError, RunFailed
from audit_lib.service.evaluation import evaluations, result_of
from audit_lib.service.request import EvaluationRequest, requested_params
from audit_lib.service.workers import Backlog, Unavailable, Workers, log
from audit_lib.store.folder import Run, read_json
from audit_lib.text import printable

_PREFIX = "bias_audit."
_RESULT_TAGS = (
    "status",
    "overall_pass",
    "verdict",
    "reason",
    "favourable",
    "evaluation_id",
    "run_id",
    "upload_error",
)
_EXPERIMENT = "bias-audit"
_CLIENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "AWS_MAX_ATTEMPTS": "3",
}
_MOST_WAITING = 1000


def registry_client() -> Any:
    """A client that reports nothing to MLflow's makers, and gives up on a silent registry in minutes."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("Set MLFLOW_TRACKING_URI to the registry's address, such as http://127.0.0.1:5000.")
    for name, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    try:
        return MlflowClient()
    except Exception as error:
        raise InputError(
            f"MLFLOW_TRACKING_URI cannot be used ({type(error).__name__}). Give an MLflow server's address."
        ) from None


def in_workspace(name: str | None) -> AbstractContextManager[Any]:
    """Direct the client's calls at one of the registry's workspaces. It also sets MLFLOW_WORKSPACE."""
    if name is None:
        return nullcontext()
    try:
        from mlflow.utils.workspace_context import WorkspaceContext
    except ImportError:
        raise Unavailable(
            "The registry has workspaces, and this MLflow client is too old for them. Upgrade mlflow-skinny."
        ) from None
    return WorkspaceContext(name)


class ModelVersion:
    """One version, with its tags as they were when it was fetched."""

    def __init__(self, client: Any, name: str, version: str) -> None:
        self._client, self.name, self.version = client, name, version
        with self._calling():
            found = client.get_model_version(name, version)
            shared = client.get_registered_model(name).tags
        self.version = str(found.version)
        self._own, self._shared = _ours(found.tags), _ours(shared)
        # A deleted model's name can be taken again, and its versions then count from 1.
        self.identity = {"name": name, "version": self.version, "created": found.creation_timestamp}
        if (workspace := os.environ.get("MLFLOW_WORKSPACE") or "default") != "default":
            self.identity["workspace"] = workspace

    def request(self) -> dict[str, Any]:
        """The version's tags over the registered model's. A value in brackets or braces is JSON.

        The data holds one version's decisions, so no version takes that from the registered model.
        """
        if "dataset_uri" not in self._own:
            raise InputError(
                f"{self} names no data of its own. Tag it with {_PREFIX}dataset_uri, the table of this "
                f"version's decisions, and unless --params or the registered model names them, "
                f"{_PREFIX}protected_features and {_PREFIX}prediction_column."
            )
        tags = {key: value for key, value in (self._shared | self._own).items() if key not in _RESULT_TAGS}
        values = {key: _tag_value(key, value) for key, value in tags.items()}
        return values | {"model_id": self.name, "model_version": self.version}

    def shows(self, run: Run) -> bool:
        """Whether this evaluation has been written back in full."""
        done = self._own.get("status") in ("passed", "failed")
        return done and self._own.get("evaluation_id") == run.folder.name

    def mark_running(self) -> None:
        """Clear any earlier result, which a copied version inherits from its source."""
        self._tag(status="running")
        with self._calling():
            for key in sorted(set(self._own) & set(_RESULT_TAGS[1:])):
                self._client.delete_model_version_tag(self.name, self.version, _PREFIX + key)

    def mark_error(self, reason: str) -> None:
        self._tag(overall_pass="false", reason=reason, status="error")

    def write_back(self, run: Run) -> str:
        """Returns why the files are not in MLflow, if they are not. The verdict is written either way.

        `status` goes last, so whoever waits for it finds the rest in place.
        """
        result = result_of(run)
        kept = self._upload(run, result)
        passed = result["overall_pass"]
        said = {key: result[key] for key in ("verdict", "reason", "favourable", "evaluation_id")}
        self._tag(**said, **kept, overall_pass=json.dumps(passed), status="passed" if passed else "failed")
        return kept.get("upload_error", "")

    def _upload(self, run: Run, result: dict[str, Any]) -> dict[str, str]:
        """One try, beyond the client's own. Returns the tags that say how it went."""
        kept = {}
        try:
            tags = {f"{_PREFIX}{key}": result[key] for key in ("model_id", "model_version", "evaluation_id")}
            made = self._client.create_run(self._experiment(), tags=tags, run_name=str(self))
            kept["run_id"] = made.info.run_id
            self._client.log_artifacts(kept["run_id"], str(run.folder))
        except Exception as error:
            advice = "the artifact store and its credentials" if kept else f"experiment {_EXPERIMENT!r}"
            kept["upload_error"] = (
                f"The files of {self} were not uploaded to MLflow ({_code(error)}), and are only in the run "
                f"folder {run.folder.name}. Check {advice}, then use `bias-audit evaluate`."
            )
        if "run_id" in kept:
            status = "FAILED" if "upload_error" in kept else "FINISHED"
            with suppress(Unavailable), self._calling():
                self._client.set_terminated(kept["run_id"], status)
        return kept

    def __str__(self) -> str:
        return f"{self.name} version {self.version}"

    def _experiment(self) -> str:
        found = self._client.get_experiment_by_name(_EXPERIMENT)
        return found.experiment_id if found else self._client.create_experiment(_EXPERIMENT)

    def _tag(self, **tags: str) -> None:
        with self._calling():
            for key, value in tags.items():
                self._client.set_model_version_tag(self.name, self.version, _PREFIX + key, value[:2000])

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """MLflow's own messages hold its address, which may hold a password, so only their code is kept."""
        try:
            yield
        except Exception as error:
            code = _code(error)
            if code == "RESOURCE_DOES_NOT_EXIST":
                raise InputError(f"The registry has no {self}. Check the name and the number.") from None
            raise Unavailable(
                f"MLflow could not be reached, or refused a call about {self} ({code}). Check "
                "MLFLOW_TRACKING_URI and the credentials."
            ) from None


def _code(error: Exception) -> str:
    return str(getattr(error, "error_code", type(error).__name__))


def _ours(tags: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(_PREFIX): value for key, value in tags.items() if key.startswith(_PREFIX)}


def _tag_value(key: str, text: str) -> Any:
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f'The tag {_PREFIX}{key} is not valid JSON. Write a list as a,b or ["a", "b"].'
        ) from None


def evaluate_version(version: ModelVersion, workers: Workers) -> Run:
    """Evaluate what the tags name. A failure is written to the tags too, so it cannot pass for silence.

    Everyone who uses the registry can read tags, so no message that was written from the data goes there.
    """
    version.mark_running()
    started = None
    try:
        params = requested_params(version.request(), workers.workspace)
        started = workers.submit(params, registration=version.identity)
        return started.result()
    except Unavailable:
        raise
    except (InputError, RunFailed) as error:
        version.mark_error(_about_data(error) if started and isinstance(error, InputError) else str(error))
        raise


def _about_data(error: InputError) -> str:
    key = str(error).partition(":")[0]
    at_fault = key if key in EvaluationRequest.model_fields else "the file"
    return (
        f"The data could not be evaluated. Check {at_fault}. "
        "The reason is in the service's log, and `bias-audit evaluate` prints it."
    )


class Registrations:
    """Announced versions wait in `registrations/`, a file each, until their result is in the registry."""

    def __init__(self, client: Any, workers: Workers, on_evaluated: Callable[[], None]) -> None:
        self._client, self._workers, self._on_evaluated = client, workers, on_evaluated
        self._folder = workers.outputs / "registrations"
        self.backlog = Backlog(self._waiting, self._settle)

    def announce(self, name: str, version: str, workspace: str | None) -> None:
        text = json.dumps({"name": name, "version": version, "workspace": workspace})
        path = self._folder / f"{hashlib.sha256(text.encode()).hexdigest()}.json"
        if not path.exists():
            if len(self._waiting()) >= _MOST_WAITING:
                raise Unavailable(f"{_MOST_WAITING:,} versions are waiting already. Deliver this one later.")
            self._folder.mkdir(exist_ok=True)
            replace_file(path, text)
        self.backlog.wake()

    def _waiting(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def _settle(self, path: Path) -> None:
        announced = read_json(path)
        try:
            with in_workspace(announced.get("workspace")):
                self._evaluate(ModelVersion(self._client, announced["name"], announced["version"]))
        except Unavailable:
            raise
        except (InputError, RunFailed) as error:
            log.warning("A registered version was not evaluated: %s", printable(str(error)))
        path.unlink(missing_ok=True)

    def _evaluate(self, version: ModelVersion) -> None:
        """Each step looks first at what is done, so a repeat or a restart evaluates nothing twice."""
        earlier = evaluations(self._workers.outputs, registration=version.identity)
        run = earlier[0] if earlier else evaluate_version(version, self._workers)
        self._on_evaluated()
        if not version.shows(run):
            if trouble := version.write_back(run):
                log.warning("%s", printable(trouble))
            log.info("Evaluated %s as %s.", printable(str(version)), run.folder.name)
