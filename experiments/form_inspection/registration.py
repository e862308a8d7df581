"""Finding the pose and the dimensions of a surface from points on it (section 4.3)."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, least_squares
from scipy.spatial.transform import Rotation

from ulmda import InputError

_SEARCH_POINTS = 200


@dataclass(frozen=True)
class Placement:
    """A surface's own frame within the measuring frame, and its dimensions."""

    rotation: Rotation
    origin: np.ndarray
    dimensions: np.ndarray

    def to_surface(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.rotation.as_matrix()


class Surface(ABC):
    """A nominal surface in its own frame."""

    name = "surface"
    # The motions that move it: 0 to 2 turn about x, y and z, and 3 to 5 shift along them.
    motions: tuple[int, ...] = (0, 1, 2, 3, 4, 5)
    # Whether some of those may be symmetries after all.
    may_slide = False
    # How many of the most promising starts are refined.
    tries = 8

    @abstractmethod
    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """The signed normal distance of each point."""

    @abstractmethod
    def starts(self, points: np.ndarray) -> Iterable[Placement]:
        """First guesses for points centred on the origin."""


def register(surface: Surface, points: np.ndarray) -> Placement:
    """The placement with the least squared normal distances, from any position and orientation."""
    if len(points) < 3 or not np.isfinite(points).all():
        raise InputError(f"a {surface.name} needs more points, all with finite coordinates")
    middle = points.mean(axis=0)
    centred = points - middle
    length, width, _ = np.linalg.svd(centred, compute_uv=False)
    if width <= 1e-3 * length:
        raise InputError("the points lie along one line: probe across the surface too")
    few = np.random.default_rng(0).permutation(centred)[:_SEARCH_POINTS]
    starts = list(surface.starts(few))
    needed = 2 * (len(surface.motions) + len(starts[0].dimensions))
    if len(np.unique(points, axis=0)) < needed:
        raise InputError(f"a {surface.name} needs at least {needed} different points")
    starts.sort(key=lambda s: np.square(surface.distance(s.to_surface(few), s.dimensions)).sum())
    tried = [_refine(surface, few, start, 25) for start in starts[: surface.tries]]
    # Of equal fits, such as an ellipsoid with its axes swapped, take the nearest to nominal.
    drift = np.array([np.square(fit.x[len(surface.motions) :]).sum() for _, fit in tried])
    costs = np.array([fit.cost + 1e-14 for _, fit in tried]) * (1 + 0.01 * drift.clip(0, 1))
    best, fit = _refine(surface, centred, tried[costs.argmin()][0], 200)
    _check_determined(surface, centred, fit)
    return Placement(best.rotation, best.origin + middle, best.dimensions)


def _refine(
    surface: Surface, points: np.ndarray, start: Placement, steps: int
) -> tuple[Placement, OptimizeResult]:
    size, count = np.sqrt(points.var(axis=0).sum()), len(surface.motions)
    units = np.where(start.dimensions != 0, abs(start.dimensions), 1).clip(1e-3 * min(size, 1))

    def moved(change: np.ndarray) -> Placement:
        motion = np.zeros(6)
        motion[list(surface.motions)] = change[:count]
        return Placement(
            start.rotation * Rotation.from_rotvec(motion[:3]),
            start.origin + start.rotation.apply(size * motion[3:]),
            start.dimensions + units * change[count:],
        )

    def misfit(change: np.ndarray) -> np.ndarray:
        placement = moved(change)
        return surface.distance(placement.to_surface(points), placement.dimensions) / size

    fit = least_squares(misfit, np.zeros(count + len(units)), gtol=1e-14, max_nfev=steps)
    return moved(fit.x), fit


def _check_determined(surface: Surface, points: np.ndarray, fit: OptimizeResult) -> None:
    """Refuse points of another shape, and those that leave this one free to change."""
    _, width, thickness = np.linalg.svd(points, compute_uv=False) / np.linalg.norm(points)
    scatter = max(np.sqrt(np.mean(fit.fun**2)), 1e-8)
    if surface.name != "plane" and thickness < 2 * scatter:
        raise InputError(f"a plane fits these points about as well as a {surface.name} does")
    if scatter > 0.1 * width:
        raise InputError(f"the points do not lie on a {surface.name}: check the shape and the file")
    if not surface.may_slide and scatter > 0.3 * np.linalg.svd(fit.jac, compute_uv=False)[-1]:
        raise InputError(f"the points do not determine a {surface.name}: probe more of it")
