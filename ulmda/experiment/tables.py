"""The scores of a run as tables: in full, over seeds, as CSV and for the terminal."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ulmda.datasets.writing import replacing
from ulmda.experiment.config import STAGES
from ulmda.experiment.contest import Outcome
from ulmda.experiment.plan import Case
from ulmda.models import model_settings

SCORES = ["rmsd", "bias", "spread", "coverage", "crps", "seconds", "rmsd_observed"]
FORMATS = {"rmsd": "#.3g", "bias": ".2g", "spread": "#.3g", "coverage": ".1%", "crps": "#.3g"}
ROW = ["method", "stage", "lead"]


def score_table(planned: list[Case], outcomes: list[dict[str, list[Outcome]]]) -> pd.DataFrame:
    rows = [
        {key: _cell(value) for key, value in case.swept.items() if key != "seed"}
        | {"method": label, "stage": outcome.stage, "lead": outcome.lead}
        | dict.fromkeys(SCORES, np.nan)
        | {"count": 0, "missing": 0}
        | outcome.scores
        | {"seed": case.config.seed, "against": outcome.against}
        | {"status": outcome.status, "notes": outcome.notes}
        | {"settings": json.dumps({key: _cell(v) for key, v in outcome.settings.items()})}
        for case, found in zip(planned, outcomes)
        for label in found
        for outcome in found[label]
    ]
    return pd.DataFrame(rows)


def _cell(value: Any) -> str | float:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    return json.dumps(model_settings(value) if hasattr(value, "step") else value, default=str)


def swept_keys(table: pd.DataFrame) -> list[str]:
    return list(table.columns[: list(table.columns).index("method")])


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """The mean and standard deviation of each score. One seed without a score leaves no mean."""
    groups = table.groupby(swept_keys(table) + ROW, sort=False)
    complete = groups[SCORES].count().eq(groups.size(), axis=0)
    means, spreads = groups[SCORES].mean().where(complete), groups[SCORES].std().where(complete)
    columns = {"seeds": groups.size(), "status": groups["status"].agg(_tally)}
    return means.join(spreads.add_suffix("_std")).assign(**columns).reset_index()


def _tally(statuses: pd.Series) -> str:
    counts = statuses[statuses != "ok"].value_counts().items()
    share = "" if len(statuses) == 1 else f" {{}}/{len(statuses)}"
    return ", ".join(f"{status}{share.format(count)}" for status, count in counts) or "ok"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as partial:
        table.map(_inert).to_csv(partial, index=False, float_format="%.6g")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def print_scores(table: pd.DataFrame, console: Console) -> None:
    summary, keys = over_seeds(table), swept_keys(table)
    formats = FORMATS | {"seconds": ".2f"}
    if not np.allclose(table["rmsd"], table["rmsd_observed"], equal_nan=True):
        formats = {"rmsd": "", "rmsd_observed": "#.3g"} | formats
    for values, part in summary.groupby(keys, sort=False) if keys else [((), summary)]:
        title = ", ".join(f"{key} = {value}" for key, value in zip(keys, values))
        shown = _terminal_table(part, formats, title)
        # A narrow terminal may wrap the lines, but must not cut digits off.
        shown.width = console.measure(shown, options=console.options.update_width(400)).maximum
        console.print(shown, crop=False)
    if (table["against"] == "observations").any():
        console.print("Scored against unseen observations: the errors include their noise.")
    for (label, notes), _ in table[table["notes"] != ""].groupby(["method", "notes"], sort=False):
        console.print(_text(f"{label}: {notes}"), soft_wrap=True)


def _terminal_table(summary: pd.DataFrame, formats: dict[str, str], title: str) -> Table:
    table = Table(title=_text(title), box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for name in ("stage", "method", *formats, ""):
        table.add_column(name, justify="right" if name in formats else "left", no_wrap=True)
    stages = summary["stage"].map(STAGES.index)
    for _, part in summary.groupby([stages, "lead"]):
        for rank, row in enumerate(part.to_dict("records")):
            stage = f"lead {row['lead']}" if row["lead"] else row["stage"]
            cells = {key: _number(row[key], form) for key, form in formats.items()}
            if row["seeds"] > 1:
                cells["rmsd"] += f" ± {_number(row['rmsd_std'], '.2g')}"
            status = "" if row["status"] == "ok" else row["status"]
            texts = ("" if rank else stage, row["method"], *cells.values(), status)
            table.add_row(*map(_text, texts), end_section=rank == len(part) - 1)
    return table


def _number(value: float, form: str) -> str:
    return format(value, form).rstrip(".") if np.isfinite(value) else "-"


def _text(text: str) -> Text:
    return Text("".join(char if char.isprintable() else " " for char in text))
