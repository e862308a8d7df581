"""One command's way from input files to an output file."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import xarray as xr
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from ulmda.api.online import Online
from ulmda.api.request import Request, Result, log
from ulmda.cli.options import compute_on, parse_settings
from ulmda.cli.summary import summary
from ulmda.cli.terminal import plain, progress
from ulmda.datasets.reading import open_files
from ulmda.datasets.writing import check_output, scratch_folder, write
from ulmda.errors import InputError

_BASE_BYTES, _BYTES_PER_WORKER = 300e6, 300e6


@dataclass
class Invocation:
    files: list[Path]
    output: Path
    var: list[str] | None
    method: str | None
    settings: list[str] | None
    config: Path | None
    group: str | None
    time_dim: str | None
    overwrite: bool
    memory: str
    scratch: Path | None = None
    lines: list[str] = field(default_factory=list)

    @contextmanager
    def opened(self, workers: int | None, scheduler: str | None) -> Iterator[xr.Dataset]:
        check_output(self.output, self.files, self.overwrite)
        try:
            memory = parse_bytes(self.memory)
        except ValueError:
            raise InputError(f"--memory takes a size such as 4GB, not {self.memory!r}") from None
        fitting = max(1, int((memory - _BASE_BYTES) // _BYTES_PER_WORKER))
        obs = open_files(self.files, self.group, self.time_dim, memory)
        workers = workers or (
            min(fitting, CPU_COUNT) if any(v.chunks for v in obs.variables.values()) else None
        )
        with (
            scratch_folder(self.output) as self.scratch,
            compute_on(workers, scheduler),
            progress(),
        ):
            yield obs
        print(*map(plain, self.lines), sep="\n")

    def request(self, obs: xr.Dataset) -> Request:
        method, options = self._options()
        return Request(obs, method, self.var, self.time_dim, options, self.scratch)

    def finish(self, result: Result) -> None:
        dataset = result.dataset
        entry = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}: {shlex.join(['ulmda', *sys.argv[1:]])}"
        dataset.attrs["history"] = f"{entry}\n{dataset.attrs.get('history', '')}".strip()
        dataset.attrs["ulmda_inputs"] = json.dumps([str(path.resolve()) for path in self.files])
        if self.group:
            dataset.attrs["ulmda_group"] = self.group
        log.info("writing")
        write(dataset, self.output, result.pending)
        self.lines = [*summary(dataset), f"Wrote {self.output}"]

    def feed(
        self,
        obs: xr.Dataset,
        state: Path,
        steps: int | None,
        step: str | None,
        at: list[str] | None,
    ) -> None:
        if at:
            raise InputError("a live feed forecasts --steps ahead, and takes no --at")
        check_output(state, [*self.files, self.output], overwrite=True)
        if state.exists():
            online = Online.load(state)
        else:
            request = self.request(obs)
            if request.series.time is None:
                raise InputError("--state needs time stamps, to tell new observations from old")
            online = Online.of(request, steps or 1, step)
        self.finish(Result(online.update(obs, steps)))
        online.save(state)

    def _options(self) -> tuple[str, dict[str, Any]]:
        options: dict[str, Any] = {}
        if self.settings or self.config:
            from ulmda.experiment.document import Document, read_yaml
            from ulmda.experiment.plan import anchor

            document = Document({})
            if self.config:
                document = Document(anchor(read_yaml(self.config).data, self.config.parent))
            options = document.with_values(parse_settings(self.settings), "--set").data
        named = options.pop("method", None) or "auto"
        return (self.method or str(named)).lower(), options
