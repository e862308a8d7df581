"""The deformation map and the minimum zone (section 4.4)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.spatial import ConvexHull, KDTree, QhullError

from experiments.form_inspection.registration import Placement, register
from experiments.form_inspection.shapes import Charted
from ulmda import InputError, ULMRegressor

_GRID = 101
_SEARCH_POINTS = 1000
# Evidence is points × log(error ratio), twice a log likelihood. Noise alone rarely gives more.
_EVIDENCE_FOR_A_PATTERN = 16.0
_EVIDENCE_FOR_MORE_DETAIL = 3.0

View = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Inspection:
    surface: Charted
    placement: Placement
    chart: np.ndarray  # (points, 2), the probes' coordinates on the surface
    deviations: np.ndarray  # (points,), measured along the normal
    fitted: np.ndarray  # (points,), the map at the probes
    grid: np.ndarray  # (rows, columns, 2), coordinates on the surface
    deformation: np.ndarray  # (rows, columns), the map; NaN outside the probed region
    tolerance: float  # ε of equation 4.32
    confidence: float

    @property
    def form_error(self) -> float:
        return float(np.nanmax(self.deformation) - np.nanmin(self.deformation))

    @property
    def minimum_zone(self) -> float:
        """Equation 4.33."""
        return self.form_error + 2 * self.tolerance

    def summary(self) -> dict[str, Any]:
        dimensions = self.surface.describe(self.placement.dimensions)
        return {
            "shape": self.surface.name,
            "points": len(self.deviations),
            "dimensions": {name: float(value) for name, value in dimensions.items()},
            "origin": self.placement.origin.tolist(),
            "axis": self.placement.rotation.apply([0, 0, 1]).tolist(),
            "minimum_zone": self.minimum_zone,
            "confidence": self.confidence,
            "form_error": self.form_error,
            "tolerance": self.tolerance,
            "point_range": float(np.ptp(self.deviations)),
        }


def inspect(surface: Charted, points: np.ndarray, confidence: float = 0.99) -> Inspection:
    """Register the points, map their normal deviations with a ULM, and bound the map."""
    if not 0 < confidence < 1:
        raise InputError(f"the confidence must lie between 0 and 1, not {confidence}")
    placement = register(surface, points)
    aligned, dimensions = placement.to_surface(points), placement.dimensions
    chart, deviations = surface.chart(aligned, dimensions), surface.distance(aligned, dimensions)
    feet = surface.point(chart, dimensions)
    grid, inside = _probed_region(chart, lambda at: surface.point(at, dimensions))
    places = surface.point(grid[inside], dimensions)

    view, model = _cross_validate(feet, deviations)
    heights = model.predict(view(places))
    deformation = np.full(inside.shape, np.nan)
    deformation[inside] = heights
    fitted = model.predict(view(feet))
    _, doubt = model.predict(view(places[[heights.argmin(), heights.argmax()]]), return_std=True)
    variance = float(max(model.solution_.loo_error, model.solution_.noise_var + np.mean(doubt**2)))
    registered = len(surface.motions) + len(dimensions)
    tolerance = _tolerance(deviations - fitted, variance, registered, confidence)
    return Inspection(
        surface, placement, chart, deviations, fitted, grid, deformation, tolerance, confidence
    )


def _tolerance(residuals: np.ndarray, variance: float, registered: int, confidence: float) -> float:
    """Student's bound on a new measurement's distance from the map."""
    count = len(residuals)
    scale, tail = np.sqrt(variance * count / (count - registered)), (1 - confidence) / 2
    of_one, of_all = scale * stats.t.isf([tail, tail / count], count - registered)
    # A dent under one probe is too small to map, but noise cannot explain it either.
    return float(of_one + max(abs(residuals).max() - of_all, 0))


def _views(size: float) -> tuple[View, ...]:
    """What a deformation may depend on, simplest first. Unlike angles, these have no seam."""

    def profile(places: np.ndarray) -> np.ndarray:
        return np.column_stack([np.hypot(*places[:, :2].T), places[:, 2]])

    def barrel(places: np.ndarray) -> np.ndarray:  # parts the two sides of a bent tip
        angle = np.arctan2(places[:, 1], places[:, 0])
        return np.column_stack([size * np.cos(angle), size * np.sin(angle), places[:, 2]])

    return profile, lambda places: places[:, :2], lambda places: places, barrel


def _cross_validate(feet: np.ndarray, deviations: np.ndarray) -> tuple[View, ULMRegressor]:
    """The simplest ULM that leave-one-out cannot tell from the best; flat if all is noise."""
    size = np.sqrt(feet.var(axis=0).sum())
    some = np.random.default_rng(0).permutation(len(feet))[:_SEARCH_POINTS]
    views = _views(size)
    flat = ULMRegressor(length=1e6 * size, C=1e-12, max_centres=1)
    lengths = size * 2 ** np.arange(2, np.log2(1.5 / np.sqrt(len(some))), -0.5)
    candidates = [(views[0], flat)] + [
        (view, ULMRegressor(length=length, max_centres=500)) for view in views for length in lengths
    ]
    errors = [m.fit(v(feet[some]), deviations[some]).solution_.loo_error for v, m in candidates]
    shortfall = len(some) * np.log(np.add(errors, (1e-12 * size) ** 2))
    shortfall -= shortfall.min()
    patterned = shortfall[0] > _EVIDENCE_FOR_A_PATTERN
    view, model = candidates[np.argmax(shortfall <= _EVIDENCE_FOR_MORE_DETAIL) if patterned else 0]
    return view, model.fit(view(feet), deviations)


def _probed_region(
    chart: np.ndarray, place: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A grid of surface coordinates, and which of its nodes the probes speak for."""
    middle, half = (chart.max(axis=0) + chart.min(axis=0)) / 2, np.ptp(chart, axis=0) / 2
    probes = (chart - middle) / half.clip(1e-100)
    try:
        sides = ConvexHull(probes).equations
    except QhullError:
        raise InputError("the points lie along one curve: probe across the surface too") from None
    nodes = np.stack(np.meshgrid(*[np.linspace(-1, 1, _GRID)] * 2), axis=-1)
    inside = (nodes @ sides[:, :2].T + sides[:, 2] <= 1e-6).all(axis=-1)

    # A mesh stops short of the part's edge. Widen its hull until both have the same spread.
    growth = probes.std(axis=0) / nodes[inside].std(axis=0).clip(1e-9)
    grid = middle + half * nodes * growth.clip(1, 1 + 1 / np.sqrt(len(chart)))

    # Leave out holes and notches: whatever is further from a probe than their mean spacing.
    places = place(grid.reshape(-1, 2)).reshape(_GRID, _GRID, 3)
    areas = np.linalg.norm(
        np.cross(np.gradient(places, axis=0), np.gradient(places, axis=1)), axis=-1
    )
    distances, _ = KDTree(place(chart)).query(places)
    return grid, inside & (distances <= 1.5 * np.sqrt(areas[inside].sum() / len(chart)))
