"""Fit a nominal shape to probe points, and report its dimensions and minimum zone."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from experiments.form_inspection.figure import draw
from experiments.form_inspection.inspection import inspect
from experiments.form_inspection.points import read_points
from experiments.form_inspection.shapes import SHAPES
from ulmda import InputError


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.form_inspection", description=__doc__)
    parser.add_argument("points", type=Path, help="a text table of x, y and z, in any one unit")
    parser.add_argument("--shape", required=True, choices=SHAPES)
    parser.add_argument("--confidence", type=float, default=0.99, help="by default 0.99")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the folder for the map")
    options = parser.parse_args(arguments)
    picture = options.output / f"{options.points.stem}-map.png"
    try:
        points = read_points(options.points)
        result = inspect(SHAPES[options.shape], points, options.confidence)
        options.output.mkdir(parents=True, exist_ok=True)
        draw(result, points, picture)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    summary = result.summary() | {"map": str(picture)}
    print(json.dumps(summary, indent=2) if options.json else _as_text(summary))


def _as_text(summary: dict[str, Any]) -> str:
    percent = 100 * summary["confidence"]
    lines = {
        "shape": f"{summary['shape']}, {summary['points']} points; lengths in the file's unit",
        **{name: f"{value:.7g}" for name, value in summary["dimensions"].items()},
        **{name: " ".join(f"{x:.7g}" for x in summary[name]) for name in ("origin", "axis")},
        "minimum_zone": f"{summary['minimum_zone']:.4g} at {percent:g}% confidence",
        "form_error": f"{summary['form_error']:.4g} from the map's lowest to its highest",
        "tolerance": f"{summary['tolerance']:.4g} added on each side",
        "point_range": f"{summary['point_range']:.4g} from the lowest point to the highest",
        "map": summary["map"],
    }
    return "\n".join(f"{name.replace('_', ' '):17} {text}" for name, text in lines.items())


if __name__ == "__main__":
    main()
