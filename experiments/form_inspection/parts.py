"""Simulated parts with the sizes of section 4.5, in millimetres."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import cos, pi, sin
from scipy.spatial.transform import Rotation

PROBE_NOISE = 0.004


@dataclass(frozen=True)
class Part:
    """Functions of (u, v) on the unit square, which covers the surface evenly."""

    dimensions: dict[str, float]
    place: Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]  # at a normal offset h
    deformation: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def points(self, nodes: np.ndarray, deformed: bool) -> np.ndarray:
        return np.column_stack(self.place(*nodes.T, deformed * self.deformation(*nodes.T)))

    def probe(self, nodes: np.ndarray, deformed: bool, rng: np.random.Generator) -> np.ndarray:
        """Noisy points in a random pose."""
        points = self.points(nodes, deformed) + rng.normal(0, PROBE_NOISE, (len(nodes), 3))
        return Rotation.random(rng=rng).apply(points) + rng.uniform(-500, 500, 3)


def _turn(
    angle: np.ndarray, radial: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return radial * cos(angle), radial * sin(angle), z


_TAPER = np.arctan(38.1 / 63.5)

PARTS = {
    "plane": Part(
        {},
        lambda u, v, h: (101.6 * u, 101.6 * v, h),
        lambda u, v: 0.08 * ((u - 0.5) ** 2 - (v - 0.5) ** 2),  # a face-milled saddle
    ),
    "cylinder": Part(
        {"radius": 38.1},
        lambda u, v, h: _turn(pi * u, 38.1 + h, 34.29 * v),
        lambda u, v: 0.01 * cos(8 * pi * u),  # the cutter's straight segments
    ),
    "sphere": Part(
        {"radius": 31.75},
        lambda u, v, h: _turn(2 * pi * u, (31.75 + h) * np.sqrt(1 - v**2), (31.75 + h) * v),
        lambda u, v: 0.025 * cos(4 * np.arcsin(v)),  # high at the top and at the base
    ),
    "cone": Part(
        {"aperture_degrees": 2 * np.degrees(_TAPER)},
        lambda u, v, h: _turn(
            2 * pi * u, 38.1 * v**0.5 + h * cos(_TAPER), 63.5 * v**0.5 - h * sin(_TAPER)
        ),
        lambda u, v: 0.4 * v**0.5 * np.exp(-4 * v) * cos(2 * pi * u),  # bent near the tip
    ),
    "torus": Part(
        {"major_radius": 31.75, "minor_radius": 19.05},
        lambda u, v, h: _turn(
            2 * pi * u, 31.75 + (19.05 + h) * cos(pi * v), (19.05 + h) * sin(pi * v)
        ),
        lambda u, v: 0.08 * v**2 * cos(3 * pi * v),  # worst inside the hole
    ),
}
