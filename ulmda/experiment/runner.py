"""Run every method of a config on every case, on dask, and report."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import pandas as pd
from dask.base import get_scheduler
from dask.delayed import Delayed

from ulmda.errors import InputError
from ulmda.experiment.contest import Outcome, compete
from ulmda.experiment.plan import Case, Source, cases, load
from ulmda.experiment.problem import Problem, pose
from ulmda.experiment.report import prepare_folder, write_report
from ulmda.experiment.tables import score_table


def run(
    config: Source,
    output: str | PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The scores of an experiment: a row for each case, method, stage and lead.

    `config` is a YAML path, a bundled name or a mapping, and `overrides` maps dotted keys to
    values. With `output`, that folder gets the scores, estimates, resolved config and figures.
    """
    document = load(config, overrides)
    planned = cases(document)
    problem = pose(planned[0])  # a config that cannot work at all fails before the long part
    if output is not None:
        prepare_folder(Path(output), planned)
    outcomes = _compute(_jobs(planned, problem, keep=output is not None))
    table = score_table(planned, outcomes)
    if output is not None:
        write_report(Path(output), document, problem, outcomes[0], table)
    return table


def _jobs(planned: list[Case], first: Problem, keep: bool) -> list[dict[str, Delayed]]:
    """A task for each case and label. Cases share whatever the sweep leaves the same."""
    problems = {_problem_key(planned[0]): dask.delayed(_Opaque(first))}
    contests: dict[str, Delayed] = {}
    jobs = []
    for case in planned:
        key = _problem_key(case)
        if key not in problems:
            problems[key] = dask.delayed(_pose)(_Opaque(case))
        asked = case.config.leads, case.config.origin_every, case.config.stages
        tasks = {}
        for label, options in case.methods.items():
            contest = json.dumps([key, asked, options], default=id)
            if contest not in contests:
                entry = _Opaque((options, case.config, keep and case is planned[0]))
                contests[contest] = dask.delayed(_compete)(problems[key], entry)
            tasks[label] = contests[contest]
        jobs.append(tasks)
    return jobs


def _problem_key(case: Case) -> str:
    parts = [case.document.data.get(key) for key in ("model", "observations", "steps", "seed")]
    return json.dumps(parts, default=id)


class _Opaque:
    """Keeps dask from taking settings apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _pose(case: _Opaque) -> _Opaque:
    try:
        return _Opaque(pose(case.content))
    except InputError as failure:  # such as a truth that blows up at one value of a sweep
        return _Opaque(failure)


def _compete(problem: _Opaque, entry: _Opaque) -> list[Outcome]:
    with dask.config.set(scheduler="synchronous"):
        return compete(problem.content, *entry.content)


def _compute(jobs: list[dict[str, Delayed]]) -> list[dict[str, list[Outcome]]]:
    """Each job keeps to one thread, so that its results and seconds are the same on any number."""
    scheduler = get_scheduler() or "threads"
    # Set here too, or the first thread to finish would undo it for the others.
    with dask.config.set(scheduler="synchronous"):
        return dask.compute(jobs, scheduler=scheduler)[0]
