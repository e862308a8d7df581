"""The five standard shapes. Each has z as its axis, and distances are positive outside it."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from experiments.form_inspection.meshes import hammersley
from experiments.form_inspection.registration import Placement, Surface


class Charted(Surface):
    """A surface with two coordinates of its own, over which a deformation can be mapped."""

    labels = ("u", "v")

    @abstractmethod
    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """The (points, 2) coordinates of the nearest places on the surface."""

    @abstractmethod
    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        """The (points, 3) places with these coordinates."""

    @abstractmethod
    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        """The dimensions by name."""


class Plane(Charted):
    name, motions, labels = "plane", (0, 1, 5), ("x", "y")

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return points[:, 2]

    def starts(self, points: np.ndarray) -> Iterator[Placement]:
        yield Placement(_frame(_principal_axes(points)[2]), np.zeros(3), np.empty(0))

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return points[:, :2]

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return np.column_stack([chart, np.zeros(len(chart))])

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return {}


class Sphere(Charted):
    """Its axis points at the probed cap, and the chart keeps angles from that pole."""

    name, motions, labels = "sphere", (3, 4, 5), ("degrees from the pole, x", "degrees, y")

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points, axis=1) - dimensions[0]

    def starts(self, points: np.ndarray) -> Iterator[Placement]:
        centre, radius = _fit_ball(points)
        yield Placement(_frame(-centre if centre.any() else np.ones(3)), centre, np.array([radius]))

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        polar = np.degrees(np.arctan2(_radial(points), points[:, 2]))
        return _revolve(_azimuth(points), polar, polar)[:, :2]

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        polar = np.radians(_radial(chart))
        return dimensions[0] * _revolve(_azimuth(chart), np.sin(polar), np.cos(polar))

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return {"radius": dimensions[0]}


class _Turned(Charted):
    """A surface of revolution. Given the axis's direction, linear fits find the rest."""

    motions: tuple[int, ...] = (0, 1, 3, 4)
    labels = ("angle about the axis (degrees)", "distance along the axis")

    def starts(self, points: np.ndarray) -> Iterator[Placement]:
        turn, height = hammersley(150).T
        directions = _revolve(360 * turn, np.sqrt(1 - height**2), height)
        for direction in [*_principal_axes(points), *directions]:
            frame = _frame(direction)
            origin, dimensions = self._guess(points @ frame.as_matrix())
            yield Placement(frame, frame.apply(origin), dimensions)

    @abstractmethod
    def _guess(self, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the dimensions, for points whose axis is parallel to z."""


class Cylinder(_Turned):
    name = "cylinder"

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return _radial(points) - dimensions[0]

    def _guess(self, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre, radius = _fit_ball(upright[:, :2])
        return np.append(centre, 0), np.array([radius])

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return np.column_stack([_azimuth(points), points[:, 2]])

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return _revolve(chart[:, 0], dimensions[0], chart[:, 1])

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return {"radius": dimensions[0]}


class Cone(_Turned):
    """Held as the radius at z = 0 and the half angle, since a slight taper has no usable apex."""

    name = "cone"

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        radius, angle = dimensions
        return (_radial(points) - radius) * np.cos(angle) - points[:, 2] * np.sin(angle)

    def _guess(self, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, z = upright.T
        origin = np.append(_regress(x**2 + y**2, x, y, z, z**2)[:2] / 2, 0)
        slope, radius = _regress(_radial(upright - origin), z)
        return origin, np.array([radius, np.arctan(slope)])

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        height = points[:, 2] + self.distance(points, dimensions) * np.sin(dimensions[1])
        return np.column_stack([_azimuth(points), height])

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        radial = dimensions[0] + chart[:, 1] * np.tan(dimensions[1])
        return _revolve(chart[:, 0], radial, chart[:, 1])

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return {"aperture_degrees": 2 * np.degrees(np.arctan(abs(np.tan(dimensions[1]))))}


class Torus(_Turned):
    name, motions = "torus", (0, 1, 3, 4, 5)
    labels = ("angle about the axis (degrees)", "angle about the tube (degrees, 0 is outermost)")

    def distance(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return np.hypot(_radial(points) - dimensions[0], points[:, 2]) - dimensions[1]

    def _guess(self, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # On a torus about c, |p|⁴ is 4 |p|² (c · p) plus a quadratic in p.
        x, y, z = upright.T
        square = x**2 + y**2 + z**2
        quadratic = (x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)
        centre = _regress(square**2, square * x, square * y, square * z, *quadratic)[:3] / 4
        (major, height), minor = _fit_ball(np.column_stack([_radial(upright - centre), z]))
        return np.append(centre[:2], height), np.array([major, minor])

    def chart(self, points: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        section = np.column_stack([_radial(points) - dimensions[0], points[:, 2]])
        return np.column_stack([_azimuth(points), _azimuth(section)])

    def point(self, chart: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        major, minor = dimensions
        tube = np.radians(chart[:, 1])
        return _revolve(chart[:, 0], major + minor * np.cos(tube), minor * np.sin(tube))

    def describe(self, dimensions: np.ndarray) -> dict[str, float]:
        return {"major_radius": dimensions[0], "minor_radius": dimensions[1]}


SHAPES = {shape.name: shape for shape in (Plane(), Cylinder(), Sphere(), Cone(), Torus())}


def _radial(points: np.ndarray) -> np.ndarray:
    return np.hypot(points[:, 0], points[:, 1])


def _azimuth(points: np.ndarray) -> np.ndarray:
    """Degrees about z, with the seam in the widest gap between the points."""
    angles = np.degrees(np.arctan2(points[:, 1], points[:, 0]))
    ordered = np.sort(angles)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
    return np.where(angles < first, angles + 360, angles)


def _revolve(degrees: np.ndarray, radial: np.ndarray, height: np.ndarray) -> np.ndarray:
    angle = np.radians(degrees)
    return np.column_stack([radial * np.cos(angle), radial * np.sin(angle), height])


def _frame(axis: np.ndarray) -> Rotation:
    """The least turn that takes z to this axis."""
    return Rotation.align_vectors(axis, [0, 0, 1])[0]


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """In rows, the longest first, each pointing up."""
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
    return np.where(axes[:, 2:] < 0, -axes, axes)


def _regress(target: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    """Least-squares coefficients, that of a constant last, whatever the unit of length."""
    design = np.column_stack([*terms, np.ones(len(target))])
    norms = np.linalg.norm(design, axis=0).clip(1e-300)
    return np.linalg.lstsq(design / norms, target)[0] / norms


def _fit_ball(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and radius of a circle or sphere."""
    centre = _regress(np.square(points).sum(axis=1), *points.T)[:-1] / 2
    return centre, np.linalg.norm(points - centre, axis=1).mean()
