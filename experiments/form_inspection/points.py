"""Reading probe points from a text table."""

import csv
import math
import re
from itertools import dropwhile
from pathlib import Path
from statistics import mode

import numpy as np

from ulmda import InputError

_AXIS = re.compile(r"(?<![a-z])[xyz](?![a-z])")
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #REF! or #N/A
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

Row = tuple[int, list[str]]  # the line number and the cells


def read_points(path: Path) -> np.ndarray:
    """The (points, 3) columns headed x, y and z, or else the only three numeric ones."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("−", "-")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    lines = [(n, s) for n, s in enumerate(text.split("\n"), 1) if not _COMMENT.match(s)]
    rows = _split(lines)
    start = next((i for i, (_, cells) in enumerate(rows) if _axis_columns(cells)), None)
    if start is None:
        rows = list(dropwhile(lambda row: _numbers(row[1]) < 2, rows))  # titles
        columns = _numeric_columns(rows)
    else:
        header = rows[start][1]
        columns, rows = _axis_columns(header), [row for row in rows[start:] if row[1] != header]
        if rows and not _numbers(rows[0][1]):  # units under the names
            del rows[0]
    if not rows:
        raise InputError(f"{path} has no rows of x, y and z")
    return _coordinates(rows, columns)


def _split(lines: list[tuple[int, str]]) -> list[Row]:
    """Cells by the separator that yields most rows of three numbers."""

    def by(separator: str, some: list[tuple[int, str]]) -> list[Row]:
        rows = []
        for number, line in some:
            line = " ".join(line.split()) if separator == " " else line
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            rows.append((number, [cell.strip() for cell in cells]))
        return [row for row in rows if any(row[1])]

    def merit(separator: str) -> tuple[int, int]:
        counts = [_numbers(cells) for _, cells in by(separator, lines[:200])]
        return sum(count >= 3 for count in counts), sum(counts)

    # In "1, 2, 3" spaces would do as well as commas, and in "1,5 2,5 3,5" only spaces will.
    return by(max(";\t|, ", key=merit), lines)


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _axis_columns(cells: list[str]) -> list[int]:
    """Where x, y and z are, if this is a header that names each once."""
    names = ["".join(_AXIS.findall(cell.lower())) for cell in cells]
    if _numbers(cells) or not set(names) >= set("xyz"):
        return []
    if any(names.count(axis) > 1 for axis in "xyz"):
        raise InputError(f"several columns could be x, y or z in {cells}: keep one of each")
    return [names.index(axis) for axis in "xyz"]


def _numeric_columns(rows: list[Row]) -> list[int]:
    found = [[i for i, cell in enumerate(cells) if _NUMBER.fullmatch(cell)] for _, cells in rows]
    columns = max(found, key=len, default=[0, 1, 2])
    if len(columns) == 4:
        first = ["".join(cells[columns[0] :][:1]) for _, cells in rows]
        if all(cell.isdecimal() for cell in first) and (np.diff(list(map(int, first))) == 1).all():
            return columns[1:]  # the first only numbers the points
    if len(columns) != 3:
        line = rows[found.index(columns)][0]
        raise InputError(f"line {line} has {len(columns)} numbers: head three columns x, y and z")
    return columns


def _coordinates(rows: list[Row], columns: list[int]) -> np.ndarray:
    widths = [len(cells) for _, cells in rows]
    usual = mode(widths)
    points, marks = [], set()
    for line, cells in rows:
        if len(cells) <= max(columns) or any(cells[usual:]):
            raise InputError(f"line {line} has {len(cells)} cells, which does not match the table")
        for cell in (cells[column] for column in columns):
            if not (_NUMBER.fullmatch(cell) and math.isfinite(float(cell.replace(",", ".")))):
                raise InputError(f"line {line}: {cell!r} is not a plain number")
            marks |= set(cell) & {".", ","}
            if len(marks) > 1:
                raise InputError(
                    f"line {line}: {cell!r} has another decimal mark than those before"
                )
            points.append(float(cell.replace(",", ".")))
    return np.reshape(points, (-1, 3))
