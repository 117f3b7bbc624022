"""Load the model that the params name: a file, a function, an MLflow model or an endpoint.

A pickle runs code as it loads, and a run folder may come from anyone. So, as Jupyter does for notebooks,
the record of which pickles are this user's own is kept outside the folder.
"""

import hashlib
import importlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
import zipfile
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import pandas as pd
from jupyter_core.paths import jupyter_data_dir

from audit_lib.data.engine import file_hash
from audit_lib.errors import InputError, did_you_mean, first_line, require_extra
from audit_lib.model.answers import of_kind
from audit_lib.model.estimator import as_model
from audit_lib.model.fitted_on import statsmodels_classes
from audit_lib.model.model import NO_VERSION, Model, loose
from audit_lib.params.schema import MLFLOW_SCHEMES, Params


def write_pickle(model: Any, path: Path) -> None:
    """Code that is not installed goes into the file, since another process could not import it."""
    already = cloudpickle.list_registry_pickle_by_value()
    local = [module for module in _local_modules() if module.__name__ not in already]
    try:
        for module in local:
            cloudpickle.register_pickle_by_value(module)
        path.write_bytes(cloudpickle.dumps(model))
    except Exception as error:
        raise InputError(
            f"model: it cannot be copied to the notebooks ({first_line(error)}). "
            'Load it in a file of its own, and give model="file.py:function".'
        ) from error
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)
    mark = _mark(path)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write in {mark.parent}: {error.strerror}. Name another folder in JUPYTER_DATA_DIR."
        ) from None


def is_own_pickle(path: Path) -> bool:
    return _mark(path).exists()


def _mark(path: Path) -> Path:
    return Path(jupyter_data_dir(), "bias-audit", "own-models", file_hash(path))


def _local_modules() -> list[ModuleType]:
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name
        if (file := str(vars(module).get("__file__"))).endswith(".py") and Path(file).is_absolute()
        if not file.startswith(installed) and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ]


# Plain data that ordinary pipelines hold, and that skops does not list as safe.
_HARMLESS = ("numpy.dtype",)


def load_saved(path: Path, params: Params) -> Model:
    """Load the file by its content, whatever its suffix. Its version is its hash."""
    try:
        estimator = _from_skops(path, params) if zipfile.is_zipfile(path) else _from_pickle(path, params)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model: cannot load {path.name} ({type(error).__name__}: {str(error)[:200]}). Save it with "
            "this environment's scikit-learn, or load it in a function and give module:function."
        ) from error
    if not callable(estimator) and not hasattr(estimator, "predict"):
        raise InputError(
            f"model: {path.name} holds a {type(estimator).__name__}. Save the fitted pipeline alone."
        )
    return as_model(estimator, path.name, f"sha256:{file_hash(path)}", params)


def _from_skops(path: Path, params: Params) -> Any:
    import skops.io

    held = skops.io.get_untrusted_types(file=path)
    needed = [name for name in held if name not in _HARMLESS]
    if set(needed) - set(params.trusted_types) and not params.allow_pickle:
        raise InputError(
            f"model: {path.name} holds types that skops does not trust by default. If you trust the file's "
            f"source, add this to the params: trusted_types: [{', '.join(needed)}]"
        )
    return skops.io.load(path, trusted=held)


def _from_pickle(path: Path, params: Params) -> Any:
    if path.suffix.lower() == ".py":
        raise InputError(f"model: name the function in {path.name}, as in {path.name}:predict.")
    if not params.allow_pickle and not is_own_pickle(path):
        raise InputError(
            f"model: {path.name} is not a skops file, and loading a pickle or joblib file can run any code. "
            "Save the pipeline with skops.io.dump, or set `allow_pickle: true` if you trust the file."
        )
    import joblib

    return joblib.load(path)


def load_function(source: str, attribute: str, params: Params) -> Model:
    """Import the callable, or a fitted estimator. Its version is the hash of its module's file."""
    name = f"{Path(source).stem if source.endswith('.py') else source}:{attribute}"
    module = imported_module(source)
    target = named_function(module, attribute, name)
    file = getattr(module, "__file__", None)
    version = f"sha256:{file_hash(file)}" if file else "unknown"
    return as_model(target, name, version, params)


def imported_module(source: str) -> ModuleType:
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"model: there is no file {source}. Check the path.")
    try:
        return (
            _from_file(Path(source).absolute()) if source.endswith(".py") else importlib.import_module(source)
        )
    except (Exception, SystemExit) as error:
        raise InputError(
            f"model: cannot import {source} ({type(error).__name__}: {str(error)[:200]}). It must lie beside "
            f"the params file or be installed, with all that it imports, for {sys.executable}."
        ) from error


def _from_file(path: Path) -> ModuleType:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))  # As for a script, so that it can import its neighbours.
    if root != path.parent:
        parts = path.relative_to(root).with_suffix("").parts
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        if module.__file__ and path.samefile(module.__file__):
            return module
    # A name of its own, since two audits may each have a model.py.
    name = f"audited_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def named_function(target: Any, dotted: str, name: str) -> Any:
    for part in dotted.split("."):
        if not hasattr(target, part):
            public = [each for each in dir(target) if not each.startswith("_")]
            raise InputError(f"model: {name} does not exist. {did_you_mean(part, public)}")
        target = getattr(target, part)
    return target


_TYPES = {"string": "text", "boolean": "boolean", "datetime": "date"}
_ESTIMATORS = {"sklearn", "lightgbm", "xgboost", "catboost", "statsmodels"}


def load_mlflow(address: str, params: Params) -> Model:
    """Its version is the id that MLflow gave it. Its signature names and types its inputs."""
    name = address if address.startswith(MLFLOW_SCHEMES) else Path(address).name
    if not params.allow_pickle:
        raise InputError(
            f"model: {name} is an MLflow model, and loading one can run any code. "
            "Set `allow_pickle: true` if you trust it, or serve it and give its HTTP address."
        )
    require_extra("service", "mlflow")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.pyfunc

    try:
        loaded = mlflow.pyfunc.load_model(address)
    except Exception as error:
        raise InputError(
            f"model: cannot load {name} ({first_line(error)}). "
            "Check the address and MLFLOW_TRACKING_URI, and install what the model requires."
        ) from error
    schema = loaded.metadata.get_input_schema()
    named = schema and schema.has_input_names() and not schema.is_tensor_spec()
    kinds = {str(column.name): getattr(column.type, "name", "") for column in schema.inputs} if named else {}
    params = params.model_copy(update={"features": params.features or list(kinds)})
    version = f"mlflow:{loaded.metadata.model_uuid}" if loaded.metadata.model_uuid else NO_VERSION

    def predict(rows: pd.DataFrame) -> Any:
        rows = rows.rename(
            columns={column: own for column in rows for own in kinds if loose(own) == loose(column)}
        )
        return loaded.predict(
            rows.assign(**{own: _signed(rows[own], kinds[own]) for own in kinds if own in rows})
        )

    raw = loaded.get_raw_model() if _ESTIMATORS & set(loaded.metadata.flavors) else None
    is_classifier = hasattr(raw, "classes_") or statsmodels_classes(raw)
    model = as_model(raw if is_classifier else predict, name, version, params)
    types = {column: _TYPES[kind] for column, kind in kinds.items() if kind in _TYPES}
    return replace(model, types={**types, **model.types})


def _signed(values: pd.Series, kind: str) -> pd.Series:
    """MLflow refuses a category for text, and a number of another width, where its server converts them."""
    if values.dtype == "category":
        values = values.astype(object).infer_objects()
    if kind in ("double", "float") or (kind == "integer" and values.dtype.kind == "i"):
        return values.astype({"double": "float64", "float": "float32", "integer": "int32"}[kind])
    return values


_FORMS = "Give a .skops file, module:function, an MLflow model or an HTTP address."


def load_model(params: Params) -> Model:
    """The params' `model`. `model_version` overrides its own version."""
    model = of_kind(_load(params.model or "", params), params)
    return replace(model, version=params.model_version) if params.model_version else model


def _load(address: str, params: Params) -> Model:
    if re.match(r"https?://", address, re.IGNORECASE):
        from audit_lib.model.endpoint import load_endpoint

        return load_endpoint(address, params)
    if address.startswith(MLFLOW_SCHEMES) or Path(address, "MLmodel").is_file():
        return load_mlflow(address, params)
    if re.match(r"(file|s3)://", address) or Path(address).is_file():
        from audit_lib.data.open import locate

        location = locate(address)
        if location.root:
            raise InputError(f"model: {address} is not one file. {_FORMS}")
        return load_saved(location.paths[0], params)
    if found := re.fullmatch(r"(.+\.py|[\w.]+):([\w.]+)", address):
        return load_function(found[1], found[2], params)
    raise InputError(f"model: there is no file {address!r}. {_FORMS}")
