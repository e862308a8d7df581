"""Surfaces of the user's own, given by an implicit or a parametric function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from experiments.form_inspection.meshes import uniform
from experiments.form_inspection.registration import Placement, Surface
from experiments.form_inspection.shapes import Charted

_ROUNDS = 8


@dataclass
class Implicit(Surface):
    """Where `function(x, y, z, *dimensions)` is zero. `nominal` names and starts the dimensions.

    The surface should pass near or around the origin of its own frame.
    """

    function: Callable[..., np.ndarray]
    nominal: dict[str, float]
    may_slide, tries = True, 16

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """Newton's search for the foot of each normal (section 4.3.5)."""

        def level(at: np.ndarray) -> np.ndarray:
            return self.function(*at.T, *dimensions)

        step = 1e-5 * np.ptp(points, axis=0).max()
        foot = points
        for _ in range(3):
            gradient = _derivatives(level, foot, step)
            steepness = np.linalg.norm(gradient, axis=1).clip(1e-100)
            normals = gradient / steepness[:, None]
            distance = level(foot) / steepness + ((points - foot) * normals).sum(axis=1)
            foot = points - distance[:, None] * normals
        return distance

    def starts(self, points: np.ndarray) -> Iterator[Placement]:
        dimensions = np.array(list(self.nominal.values()), dtype=float)
        shifts = np.sqrt(points.var(axis=0).sum()) / 2 * np.vstack([np.eye(3), -np.eye(3), [0] * 3])
        for group in ("O", "I"):  # along the principal axes, then evenly in all directions
            for rotation in _principal_frame(points) * Rotation.create_group(group):
                for shift in shifts:
                    yield Placement(rotation, rotation.apply(shift), dimensions)


@dataclass
class Parametric(Charted):
    """`function(u, v, *dimensions)` gives (x, y, z). `domain` is the probed range of u and v."""

    function: Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]
    domain: tuple[tuple[float, float], tuple[float, float]]
    nominal: dict[str, float]
    may_slide, tries = True, 4

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return np.column_stack(self.function(*chart.T, *dimensions))

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """Algorithm 4.1: from the nearest node of a grid, step along the tangent plane."""
        nodes = self._nodes()
        chart = nodes[KDTree(self.point(nodes, dimensions)).query(points)[1]]
        reach = np.ptp(self.domain, axis=1) / 10
        for _ in range(_ROUNDS):
            tangents = self._tangents(chart, dimensions)
            metric = np.einsum("pki,pkj->pij", tangents, tangents)
            metric += 1e-12 * metric.max() * np.eye(2)  # a pole has only one tangent
            along = np.einsum("pki,pk->pi", tangents, points - self.point(chart, dimensions))
            step = np.linalg.solve(metric, along[..., None])[..., 0]
            chart = chart + step.clip(-reach, reach)
            if (abs(step) < 1e-5 * reach).all():
                break
        return chart

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        chart = self.chart(points, dimensions)
        tangents = self._tangents(chart, dimensions)
        offsets = points - self.point(chart, dimensions)
        normals = np.cross(tangents[..., 0], tangents[..., 1])
        return (offsets * normals).sum(axis=1) / np.linalg.norm(normals, axis=1).clip(1e-100)

    def starts(self, points: np.ndarray) -> Iterator[Placement]:
        """Every way to lay the principal axes of the surface on those of the points."""
        dimensions = np.array(list(self.nominal.values()), dtype=float)
        model = self.point(self._nodes(), dimensions)
        for swap in Rotation.create_group("O"):
            rotation = _principal_frame(points) * swap * _principal_frame(model).inv()
            yield Placement(rotation, -rotation.apply(model.mean(axis=0)), dimensions)

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return dict(zip(self.nominal, dimensions, strict=True))

    def _nodes(self) -> np.ndarray:
        return np.min(self.domain, axis=1) + uniform(24, 24) * np.ptp(self.domain, axis=1)

    def _tangents(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        step = 1e-5 * np.ptp(self.domain, axis=1).min()
        return _derivatives(lambda at: self.point(at, dimensions), chart, step)


def _derivatives(
    function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, step: float
) -> np.ndarray:
    """Central differences by each coordinate, along a new last axis."""
    nudges = step * np.eye(at.shape[1])
    return np.stack([function(at + h) - function(at - h) for h in nudges], axis=-1) / (2 * step)


def _principal_frame(points: np.ndarray) -> Rotation:
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return Rotation.from_matrix(axes * np.linalg.det(axes))
