"""Probing plans on the unit square, and their quality (section 4.2).

A grid has `rows` across the short side of the part and `columns` along the long one.
`aspect` is the long side over the short one.
"""

import numpy as np
from scipy.spatial import ConvexHull, Voronoi
from scipy.stats import qmc

from ulmda import InputError


def uniform(rows: int, columns: int) -> np.ndarray:
    """Nodes half a spacing from the border, in the zigzag order in which a probe visits them."""
    u, v = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    u[1::2] = u[1::2, ::-1]
    return np.column_stack([u.ravel(), v.ravel()])


def hammersley(count: int) -> np.ndarray:
    """Evenly spread nodes of any number, moved half a step off the border."""
    radical_inverse = qmc.Halton(1, scramble=False).random(count)[:, 0]
    half_step = (1 - radical_inverse.max()) / 2
    return np.column_stack([(np.arange(count) + 0.5) / count, radical_inverse + half_step])


def quality(nodes: np.ndarray, aspect: float = 1.0) -> float:
    """Equation 4.4 for any nodes, divided by its limit for ever finer uniform grids."""
    if not ((nodes > 0) & (nodes < 1)).all() or len(np.unique(nodes, axis=0)) < len(nodes):
        raise InputError("nodes must be distinct and lie inside the unit square")
    # Mirror images close the outer cells exactly at the border.
    mirrors = [nodes * [-1, 1], nodes * [1, -1]]
    mirrors += [mirrors[0] + [2, 0], mirrors[1] + [0, 2]]
    diagram = Voronoi(np.vstack([nodes, *mirrors]) * [aspect, 1])
    cells = [diagram.regions[region] for region in diagram.point_region[: len(nodes)]]
    touching: dict[int, set[int]] = {}
    for node, cell in enumerate(cells):
        for corner in cell:
            touching.setdefault(corner, set()).add(node)
    total = 0.0
    for node, cell in enumerate(cells):
        adjacent = list(set().union(*(touching[corner] for corner in cell)))
        spread = np.square(diagram.points[adjacent] - diagram.points[node]).sum()
        total += spread / ConvexHull(diagram.vertices[cell]).volume
    # S / ρ² in equation 4.4 is aspect / (1 + aspect²), and the limit is 12 times that.
    return total / (12 * len(nodes))


def grid_quality(rows: int, columns: int) -> float:
    """Equation 4.11, for a part whose aspect is that of the grid."""
    n, r = max(rows, columns), max(rows, columns) / min(rows, columns)
    along = (n - 1) * (3 * n - 2 * r) / (n + 1) ** 2
    across = (n - r) * (3 * n - 2) / (n + r) ** 2
    return (n + r) * (n + 1) / (6 * n**2) * (along + across)


def grid_for_quality(wanted: float, aspect: float = 1.0) -> tuple[int, int]:
    """The (rows, columns) of the smallest grid that reaches a quality, to the nearest percent."""
    if not (0 < wanted < 1 and aspect >= 1):
        raise InputError("the quality must lie between 0 and 1, and the aspect be at least 1")
    rows = 2
    while grid_quality(rows, round(rows * aspect)) < wanted - 0.005:
        rows += 1
    return rows, round(rows * aspect)


def grid_for_time(minutes: float, rate: float, aspect: float = 1.0) -> tuple[int, int]:
    """The (rows, columns) of the finest grid that can be probed at `rate` points a minute."""
    if not (aspect >= 1 and rate > 0 and minutes * rate >= 4 * aspect):
        raise InputError("the aspect must be at least 1, and the time enough for two rows")
    rows = int(np.sqrt(minutes * rate / aspect))
    return rows, min(round(rows * aspect), int(minutes * rate / rows))
