"""From observations to a tuned tracker: regress, refine in the filter, tune the model's error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ulmda.dynamics.refinement import QUIETEST, next_noise, refine, tune_error
from ulmda.dynamics.regression import Tendencies, choose_stepping, first_transition
from ulmda.dynamics.runs import run_filter
from ulmda.dynamics.tracker import Tracker
from ulmda.dynamics.transition import Transition
from ulmda.dynamics.variation import vary
from ulmda.ensemble.localisation import radius_for
from ulmda.errors import InputError
from ulmda.fields import Array, Block, Estimate, Region, compact_shape

PATCH = 1200
"""The most grid points on which the model is refined and its filter tuned."""
VALUES, MOST_STEPS = 2**18, 2000
"""Of the stretch that serves for that."""
GLOBAL = 48
"""The most grid points that are filtered without localisation."""


@dataclass(frozen=True)
class Choices:
    """What the user fixed. None is chosen from the observations."""

    noise_std: float | None = None
    reach: int | None = None
    degree: int | None = None
    substeps: int | None = None
    members: int | None = None
    radius: float | None = None
    inflation: float | None = None
    model_error: float | None = None
    seed: int = 0


def learn(block: Block, pointwise: Estimate, noise_std: float, choices: Choices) -> Tracker:
    """From evenly spaced times on a grid without axes of size 1, and their pointwise smoothing."""
    smoothed = _trusted(pointwise, block.values)
    tendencies, land = Tendencies.of(smoothed), _land(smoothed)
    _refuse_drift(smoothed)
    visited = float(np.nanmin(block.values)), float(np.nanmax(block.values))
    model = first_transition(
        smoothed, land, block.grid.periodic, visited, choices.reach, choices.degree
    )
    noise_std = max(noise_std, QUIETEST * model.scale)
    if choices.substeps:
        model = replace(model, substeps=choices.substeps)
    else:
        model = choose_stepping(model, tendencies, noise_std)
    whole = _first_tracker(model, tendencies, land, noise_std, choices)
    region = _patch(land)
    if land[region].size == land.size:
        return _improved(whole, block, tendencies, choices)
    inside = tendencies.cut(region)
    rough = _first_tracker(model.cut(region), inside, land[region], noise_std, choices)
    return _widened(whole, rough, _improved(rough, block.cut(slice(None), region), inside, choices))


def _trusted(smoothed: Estimate, values: Array) -> Array:
    """The smoothed states, with NaN deep in gaps, where they are little better than a guess."""
    known = np.isfinite(smoothed.mean)
    if not known.any() or not np.nan_to_num(np.diff(smoothed.mean, axis=0)).any():
        raise InputError("the smoothed observations do not change")
    limit = max(2 * np.median(smoothed.std[known]), 0.3 * smoothed.mean[known].std())
    return np.where((smoothed.std > limit) & np.isnan(values), np.nan, smoothed.mean)


def _refuse_drift(smoothed: Array) -> None:
    """Forecasts are held in the range visited so far, which a field that drifts will leave."""
    quarters = np.array_split(np.ma.masked_invalid(smoothed), 4)
    first, last = quarters[0], quarters[-1]
    shift = np.square(last.mean(axis=0) - first.mean(axis=0))
    if np.ma.filled(shift.mean() > 4 * (first.var(axis=0) + last.var(axis=0)).mean(), False):
        raise InputError("the field drifts, and does not come back to the states it has shown")


def _land(smoothed: Array) -> Array:
    """Unobserved points that touch another: the equation carries on through one dead sensor."""
    unseen = np.isfinite(smoothed).sum(axis=0) == 0
    beside = [np.roll(unseen, shift, axis) for axis in range(unseen.ndim) for shift in (-1, 1)]
    return unseen & np.logical_or.reduce(beside)


def _first_tracker(
    model: Transition, tendencies: Tendencies, land: Array, noise_std: float, choices: Choices
) -> Tracker:
    model, pattern, excess = vary(model, tendencies, land)
    change = math.sqrt(np.nanmean(np.square(tendencies.changes)))
    states = np.ma.masked_invalid(tendencies.states)
    time_scale = float(np.clip(math.sqrt(states.var(axis=0).mean()) / change, 1, 50))
    # Chance correlations with a noisy rim would swamp the small errors inside.
    local = land.size > GLOBAL or excess.any()
    members = choices.members or (24 if local else 40)
    return Tracker(
        model=model,
        noise_std=noise_std,
        model_error=0.1 * change * math.sqrt(time_scale),
        pattern=pattern,
        rim_error=excess * math.sqrt(time_scale),
        land=land,
        time_scale=time_scale,
        members=members,
        radius=choices.radius or (radius_for(members / land.ndim, land.shape) if local else None),
        inflation=choices.inflation,
        seed=choices.seed,
    )


def _patch(land: Array) -> Region:
    """Of a few boxes along the diagonal, the one with the least land."""
    sides = compact_shape(land.shape, PATCH)

    def box(share: float) -> Region:
        corner = [int((size - side) * share) for size, side in zip(land.shape, sides)]
        return tuple(slice(first, first + side) for first, side in zip(corner, sides))

    return min(map(box, (0.5, 0.25, 0.75, 0, 1)), key=lambda region: land[region].sum())


def _improved(tracker: Tracker, block: Block, tendencies: Tendencies, choices: Choices) -> Tracker:
    steps = min(VALUES // tracker.land.size, MOST_STEPS)
    # The best model error shows only once the filter has settled.
    needed = math.ceil(40 + 16 * tracker.time_scale)
    block = block.cut(tendencies.liveliest(max(steps, needed)))
    find_noise, ample = choices.noise_std is None, tracker.model_error / 3
    tracker = refine(tracker, block, find_noise, thorough=choices.model_error is None)
    if choices.model_error is None:
        run = tune_error(
            replace(tracker, model_error=ample), block.cut(slice(0, max(steps // 2, needed)))
        )
    else:
        tracker = replace(tracker, model_error=choices.model_error)
        run = run_filter(tracker, block.cut(slice(0, needed)))
    noise_std = next_noise(run) if find_noise else tracker.noise_std
    # Twice the members ride out sparse spells and added noise, and cost little on a small grid.
    generous = choices.model_error is None and not tracker.radius
    members = choices.members or tracker.members * (2 if generous else 1)
    return replace(run.tracker, spread=run.spread, noise_std=noise_std, members=members)


def _widened(whole: Tracker, rough: Tracker, tuned: Tracker) -> Tracker:
    """`whole`, with the improvement that turned `rough` into `tuned` on a part of its grid."""
    shift = (tuned.model.forcing - rough.model.forcing)[rough.inner].mean()
    model = replace(
        whole.model,
        terms=tuned.model.terms,
        coefficients=tuned.model.coefficients,
        forcing=whole.model.forcing + shift * whole.model.gain,
    )
    found = {key: getattr(tuned, key) for key in ("noise_std", "model_error", "spread")}
    return replace(whole, model=model, **found)
