"""From a config's name, path or mapping to the cases that it asks for, all checked beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

from ulmda.errors import InputError, require_memory
from ulmda.experiment.config import Config, validate
from ulmda.experiment.document import Document, plain, read_yaml
from ulmda.experiment.network import network
from ulmda.methods import method_class
from ulmda.models.setting import model_file

Source = str | PathLike[str] | Mapping[str, Any]
MOST_CASES = 10_000


@dataclass(frozen=True)
class Case:
    """One seed at one point of the sweep."""

    config: Config
    swept: dict[str, Any]
    methods: dict[str, dict[str, Any]]
    """For each label, the keywords of `assimilate` and `hindcast`."""
    document: Document


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("ulmda.configs"))).glob("*.yaml"))}


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Document:
    if isinstance(source, Mapping):
        document = Document(plain(source))
    else:
        path = Path(source).expanduser()
        if not path.is_file():
            if str(source) not in bundled():
                raise InputError(f"{source}: no such file; bundled configs: {', '.join(bundled())}")
            path = bundled()[str(source)]
        document = read_yaml(path)
        anchor(document.data, path.resolve().parent)
    overrides = overrides or {}
    if isinstance(sweep := document.data.get("sweep"), dict):  # a value that is set is not swept
        document.data["sweep"] = {key: sweep[key] for key in sweep if key not in overrides}
    document = document.with_values(overrides, "--set")
    for key, value in overrides.items():
        if value is None and key.startswith("methods."):
            document.data["methods"].pop(key.removeprefix("methods."), None)
    return document


def anchor(value: Any, folder: Path, key: str = "") -> Any:
    """Point at the modules and files that lie beside the config, wherever it is run from."""
    key = key.rpartition(".")[2]
    if isinstance(value, dict):
        value.update({name: anchor(inner, folder, name) for name, inner in value.items()})
    elif isinstance(value, list):
        return [anchor(inner, folder, key) for inner in value]
    elif isinstance(value, str) and key in ("file", "path"):
        beside = folder / Path(value).expanduser()
        return str(beside) if beside.exists() else value
    elif isinstance(value, str) and key in ("model", "methods_model", "name") and ":" in value:
        module, _, title = value.rpartition(":")
        return f"{model_file(module, folder) or module}:{title}"
    return value


def read_config(document: Document) -> Config:
    config = validate(Config, document.data, document)
    if config.observations.file is None:
        assert config.model
        for key in ("var", "truth", "group"):
            if getattr(config.observations, key):
                raise document.error(("observations", key), "applies to `observations.file` only")
        values = (sum(config.split()) + 8) * prod(config.model.shape)
        require_memory(32.0 * values, f"{document.source}: a simulation of {values:,} values")
        try:
            network(config.observations.points, visible_shape(config.model), config.seed)
        except InputError as failure:
            raise document.error(("observations", "points"), str(failure)) from None
    return config


def visible_shape(model: Any) -> tuple[int, ...]:
    hidden = dict(getattr(model, "visible", ()))
    return tuple(size for dim, size in zip(model.dims, model.shape) if dim not in hidden)


def cases(document: Document) -> list[Case]:
    base = read_config(document)
    sweep = {key: values for key, values in base.sweep.items() if values}
    for key in sweep:
        if key.split(".")[0] in ("sweep", "repeats"):
            raise document.error(("sweep", key), "cannot be swept")
    if (count := prod(map(len, sweep.values())) * base.repeats) > MOST_CASES:
        raise document.error(("sweep",), f"asks for {count:,} cases; the limit is {MOST_CASES:,}")
    found = []
    for values in product(*sweep.values()):
        swept, point = dict(zip(sweep, values)), document
        for key, value in swept.items():
            point = point.with_values({key: value}, str(document.error(("sweep",), "")))
        first = read_config(point).seed
        for seed in range(first, first + base.repeats):
            repeat = point.with_values({"seed": seed}, "repeats")
            config = read_config(repeat)
            found.append(Case(config, swept, _methods(config, repeat), repeat))
    return found


def _methods(config: Config, document: Document) -> dict[str, dict[str, Any]]:
    labels = list(config.methods)
    if not labels:
        raise document.error(("methods",), "name at least one, as in `ulm: {method: pointwise}`")
    if config.observations.file is None and max(config.leads, default=0) >= config.split()[1]:
        raise document.error(("leads",), f"must be below the {config.split()[1]} test steps")
    if config.stages == ["forecast"] and not config.leads:
        raise document.error(("leads",), "the forecast stage needs a lead of 1 or more")
    methods = {label: _options(label, config, document) for label in labels}
    if len({repr(options.get("noise_std")) for options in methods.values()}) > 1:
        told = config.noise_std if config.observations.noise_known else None
        odd = next(label for label in labels if methods[label].get("noise_std") != told)
        reason = "all methods are told the same noise level or none: set observations.noise_std"
        raise document.error(("methods", odd, "noise_std"), reason)
    return methods


def _options(label: str, config: Config, document: Document) -> dict[str, Any]:
    given, at = config.methods[label] or {}, ("methods", label)
    if not isinstance(given, str | dict):
        raise document.error(at, "expected a mapping such as {method: pointwise}")
    options = {"method": given} if isinstance(given, str) else dict(given)
    name = str(options.pop("method", label)).lower()
    try:
        kind = method_class(name)
    except InputError as failure:
        raise document.error((*at, "method"), str(failure)) from None
    shared: dict[str, Any] = {"seed": config.seed}
    if config.observations.noise_known and config.noise_std is not None:
        shared["noise_std"] = config.noise_std
    if kind.uses_model and (
        model := document.data.get("methods_model") or document.data.get("model")
    ):
        shared["model"] = model
    options = shared | options
    checked = validate(kind, options, document, at)
    if checked.noise_std is not None:
        options["noise_std"] = checked.noise_std
    return {"method": name, **options}
