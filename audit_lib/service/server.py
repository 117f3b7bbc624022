"""The HTTP interface: its routes, who may call them, and what a body may hold."""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import re
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from audit_lib.errors import InputError, RunFailed
from audit_lib.run.publish import deliver, delivery_message, delivery_of, incident_runs, webhook_address
from audit_lib.service.evaluation import evaluations, find_evaluation, result_of
from audit_lib.service.registry import Registrations, registry_client
from audit_lib.service.request import NotAllowed, requested_params
from audit_lib.service.workers import Backlog, TimedOut, Unavailable, Workers, log
from audit_lib.store.folder import Run

PREFIX = "/api/v1/bias"
MOST_BYTES = 256 * 1024
_SECONDS = 10
_TOO_LARGE = f"The body is over {MOST_BYTES // 1024} KiB. Send the data's address, not its rows."
_MOST_CONNECTIONS = 512
_OLDEST_DELIVERY = 300
_STATUSES = {NotAllowed: 403, InputError: 422, Unavailable: 503, TimedOut: 503, RunFailed: 500}
_LISTED = (
    *("evaluation_id", "model_id", "model_version", "created"),
    *("overall_pass", "verdict", "incident", "favourable"),
)


def serve(host: str, port: int, workers: Workers, *, token: str, registry_secret: str) -> None:
    """Answer until told to stop. Without a `registry_secret` there is no route for MLflow."""
    # In the background, so that a slow webhook never holds up an answer.
    deliveries = Backlog(lambda: _undelivered(workers.outputs), _send)
    app, backlogs = create_app(token, workers, deliveries.wake), [deliveries]
    if registry_secret:
        registrations = Registrations(registry_client(), workers, deliveries.wake)
        add_registry_route(app, registry_secret, registrations)
        backlogs.append(registrations.backlog)
    # The access log is off because it would record a token that a caller put in an address.
    server = _Server(
        uvicorn.Config(
            app, access_log=False, log_level="warning", limit_concurrency=_MOST_CONNECTIONS, ws="none"
        )
    )
    server.workers = workers
    with _listener(host, port) as listener, suppress(KeyboardInterrupt):
        _log_to_stderr()
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        if not (workers.allowed.folders or workers.allowed.prefixes):
            log.warning("No --allow was given, so every new evaluation will be refused.")
        for backlog in backlogs:
            backlog.start()
        server.run([listener])


class _Server(uvicorn.Server):
    """Stops the workers first, so that waiting callers get a 503 instead of a broken connection."""

    workers: Workers

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.workers.stop()
        await super().shutdown(sockets)


def _listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host} port {port}: {reason}. Change --port or --host.") from None


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def _undelivered(outputs: Path) -> list[Path]:
    """Incidents from before a webhook was set are left to `bias-audit incidents --send`."""
    folders = incident_runs(outputs) if webhook_address() else []
    return [folder for folder in folders if delivery_of(folder).state in ("pending", "failed")]


def _send(folder: Path) -> None:
    delivery = deliver(folder)
    if delivery.state != "delivered":
        raise Unavailable(f"Incident {folder.name} was not delivered: {delivery.error}.")
    log.info(delivery_message(folder, delivery))


def create_app(token: str, workers: Workers, on_evaluated: Callable[[], None]) -> FastAPI:
    """Everything but the registry's route. FastAPI's own pages are off: they load scripts from afar."""

    async def authorised(request: Request) -> None:
        # A browser repeats a password unasked, so it is good for reading alone.
        reading = request.method == "GET"
        if not holds_token(request.headers.get("authorization", ""), token, basic=reading):
            browsing = reading and "text/html" in request.headers.get("accept", "")
            challenge = {"WWW-Authenticate": 'Basic realm="bias-audit"' if browsing else "Bearer"}
            raise HTTPException(401, "Send the token as `Authorization: Bearer TOKEN`.", challenge)

    app = FastAPI(openapi_url=None)
    for kind in _STATUSES:
        app.add_exception_handler(kind, _refusal)
    app.add_exception_handler(RequestValidationError, _bad_query)
    routes = _evaluation_routes(workers, on_evaluated)
    app.include_router(routes, prefix=PREFIX, dependencies=[Depends(authorised)])

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


def _evaluation_routes(workers: Workers, on_evaluated: Callable[[], None]) -> APIRouter:
    router, outputs = APIRouter(), workers.outputs

    @router.post("/evaluate")
    async def evaluate(request: Request) -> JSONResponse:
        params = requested_params(json_object(await read_body(request)), workers.workspace)
        run = await asyncio.wrap_future(await asyncio.to_thread(workers.submit, params))
        result = await asyncio.to_thread(result_of, run)
        log.info("Evaluated %s%s.", run.folder.name, ", with an incident" if result["incident"] else "")
        if result["incident"]:
            on_evaluated()
        return JSONResponse(result)

    def stored(evaluation_id: str) -> Run:
        if run := find_evaluation(outputs, evaluation_id):
            return run
        raise HTTPException(404, f"There is no such evaluation. {PREFIX}/evaluations lists them.")

    @router.get("/evaluations")
    def listing(
        model_id: str | None = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> dict[str, Any]:
        runs = evaluations(outputs) if model_id is None else evaluations(outputs, name=model_id)
        results = map(result_of, runs[offset : offset + limit])
        return {
            "total": len(runs),
            "evaluations": [{key: one[key] for key in _LISTED} for one in results],
        }

    @router.get("/evaluations/{evaluation_id}")
    def result(evaluation_id: str) -> JSONResponse:
        return JSONResponse(result_of(stored(evaluation_id)))

    @router.get("/evaluations/{evaluation_id}/{name:path}")
    def file(evaluation_id: str, name: str) -> FileResponse:
        run = stored(evaluation_id)
        if name not in (*run.manifest["files"], "manifest.json") or not (run.folder / name).is_file():
            raise HTTPException(404, "The evaluation has no such file. Its page is report.html.")
        return FileResponse(run.folder / name, headers={"X-Content-Type-Options": "nosniff"})

    return router


def add_registry_route(app: FastAPI, secret: str, registrations: Registrations) -> None:
    @app.post(f"{PREFIX}/webhooks/mlflow")
    async def registered(request: Request) -> JSONResponse:
        body = await read_body(request)
        if not signed_by_registry(request.headers, body, secret):
            log.warning("Refused a webhook delivery whose signature is missing, wrong or too old.")
            raise HTTPException(
                401, "The signature is missing, wrong or too old. Check the webhook's secret."
            )
        event = json_object(body)
        if (event.get("entity"), event.get("action")) != ("model_version", "created"):
            return JSONResponse({"status": "ignored"})
        match event.get("data"), event.get("workspace"):
            case {"name": str(name), "version": str(version) | int(version)}, (str() | None) as workspace if (
                str(version).isdecimal()
            ):
                await asyncio.to_thread(registrations.announce, name, str(version), workspace)
                return JSONResponse({"status": "accepted"}, 202)
        raise InputError("The event's data must hold the model's name and version number.")


async def _refusal(request: Request, error: Exception) -> JSONResponse:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    if status >= 500:
        log.warning("Answered %d: %s", status, error)
    headers = {"Retry-After": "5"} if isinstance(error, Unavailable) else None
    return JSONResponse({"detail": str(error)}, status, headers)


async def _bad_query(request: Request, error: Any) -> JSONResponse:
    problem = error.errors()[0]
    return JSONResponse({"detail": f"{problem['loc'][-1]}: {problem['msg']}."}, 422)


def holds_token(authorization: str, token: str, *, basic: bool) -> bool:
    """With `basic`, the token may also come as a password, which is how a browser can give it."""
    scheme, _, credentials = authorization.partition(" ")
    given = credentials.strip().encode("latin-1")
    if basic and scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    # Digests are of one length, so the time taken does not tell the token's.
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(token.encode()).digest())


def signed_by_registry(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """Whether MLflow signed this delivery's id, time and body with the secret, within five minutes of now."""
    delivery, sent, signature = (
        headers.get(f"x-mlflow-{name}", "") for name in ("delivery-id", "timestamp", "signature")
    )
    if not re.fullmatch(r"[0-9]{1,12}", sent) or abs(time.time() - int(sent)) > _OLDEST_DELIVERY:
        return False
    digest = hmac.digest(secret.encode(), f"{delivery}.{sent}.".encode("latin-1") + body, "sha256")
    return hmac.compare_digest(signature.encode("latin-1"), b"v1," + base64.b64encode(digest))


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive in {_SECONDS} seconds. Send it again.") from None
    return bytes(body)


def json_object(body: bytes) -> dict[str, Any]:
    try:
        content = json.loads(body, object_pairs_hook=_without_repeats)
        # JSON can spell half of a surrogate pair, which no file or answer can hold.
        json.dumps(content, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise HTTPException(400, "The body must be one JSON object, in braces.")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"{key!r} is given twice")
        content[key] = value
    return content
