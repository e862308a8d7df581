"""Inspect simulated parts: write their points and maps, and measure how well the method does."""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.form_inspection.figure import draw
from experiments.form_inspection.inspection import inspect
from experiments.form_inspection.meshes import hammersley, uniform
from experiments.form_inspection.parts import PARTS
from experiments.form_inspection.registration import register
from experiments.form_inspection.shapes import SHAPES

NODES = hammersley(256)
# From 64 to 348 points, as in table 4.2.
PLATE_GRIDS = ((8, 8), (9, 9), (12, 12), (13, 13), (14, 14), (15, 15), (17, 17), (12, 29))


class Trial(NamedTuple):
    map_error: float  # RMS over the probes
    zone: float
    seconds: float


def dimension_error(shape: str, rng: np.random.Generator) -> float:
    """The worst error in a dimension of a perfect part, probed in a random pose."""
    placement = register(SHAPES[shape], PARTS[shape].probe(NODES, False, rng))
    found = SHAPES[shape].describe(placement.dimensions)
    return max((abs(found[name] - PARTS[shape].dimensions[name]) for name in found), default=0)


def true_deviations(shape: str, nodes: np.ndarray) -> np.ndarray:
    """The deformation less what no probe can tell from a change of pose or dimensions."""
    surface, part = SHAPES[shape], PARTS[shape]
    placement = register(surface, part.points(NODES, True))
    return surface.distance(placement.to_surface(part.points(nodes, True)), placement.dimensions)


def true_zone(shape: str) -> float:
    return float(np.ptp(true_deviations(shape, uniform(200, 200))))


def deformed_trial(shape: str, rng: np.random.Generator) -> Trial:
    points = PARTS[shape].probe(NODES, True, rng)
    began = time.process_time()
    result = inspect(SHAPES[shape], points)
    seconds = time.process_time() - began
    truth = true_deviations(shape, NODES)
    # Which side of a plane is up depends on its pose.
    sides = (1, -1) if shape == "plane" else (1,)
    error = min(np.sqrt(np.mean((result.fitted - side * truth) ** 2)) for side in sides)
    return Trial(error, result.minimum_zone, seconds)


def plate_variation(rng: np.random.Generator) -> float:
    """The range of one plate's zones over the meshes, as a share of their mean."""
    clouds = [PARTS["plane"].probe(uniform(*grid), True, rng) for grid in PLATE_GRIDS]
    zones = [inspect(SHAPES["plane"], points).minimum_zone for points in clouds]
    return float(np.ptp(zones) / np.mean(zones))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("form-demo"))
    parser.add_argument("--trials", type=int, default=2, help="random poses for each figure")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    rng, trials = np.random.default_rng(0), range(max(options.trials, 1))

    print("shape     worst dimension  worst map  true zone  mean zone  covered  seconds")
    for shape, part in PARTS.items():
        points = part.probe(NODES, True, rng)
        np.savetxt(
            options.output / f"{shape}.csv", points, "%.4f", ",", header="x,y,z", comments=""
        )
        draw(inspect(SHAPES[shape], points), points, options.output / f"{shape}-map.png")
        worst = max(dimension_error(shape, rng) for _ in trials)
        dimension = {"plane": "", "cone": f"{worst:.4f}°"}.get(shape, f"{1000 * worst:.1f} µm")
        errors, zones, seconds = np.transpose([deformed_trial(shape, rng) for _ in trials])
        truth = true_zone(shape)
        print(
            f"{shape:9} {dimension:>15} {1000 * errors.max():7.1f} µm {1000 * truth:7.0f} µm "
            f"{1000 * zones.mean():7.0f} µm {np.mean(zones >= truth):8.0%} {seconds.max():8.2f}"
        )

    flats = [inspect(SHAPES["plane"], PARTS["plane"].probe(NODES, False, rng)) for _ in trials]
    print(f"Perfect flat: the map spans at most {1000 * max(f.form_error for f in flats):.2f} µm")
    spread = np.array([plate_variation(rng) for _ in trials])
    print(
        f"One plate on 64 to 348 points: zones vary by {np.median(spread):.0%} (median) and "
        f"{spread.max():.0%} (worst); by under 15% in {np.sum(spread < 0.15)} of {len(spread)}"
    )


if __name__ == "__main__":
    main()
