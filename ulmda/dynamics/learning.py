"""From observations to a tuned tracker: smooth, regress, refine in the filter, tune its error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ulmda.dynamics.refinement import Run, run_filter
from ulmda.dynamics.regression import Tendencies, choose_stepping, first_transition
from ulmda.dynamics.tracker import Tracker
from ulmda.dynamics.transition import Transition
from ulmda.dynamics.variation import inner_points, local_forcing, vary
from ulmda.ensemble.localisation import radius_for
from ulmda.fields import Array, Block, Estimate, Region, compact_shape

PATCH = 1200
"""The most grid points on which the model is refined and its filter tuned."""
VALUES = 2**18
"""About the most values in one such pass."""
GLOBAL = 48
"""The most grid points that are filtered without localisation."""
MOST_REFINED = 60
"""Terms. Any more stay as the regression left them."""
EARLY_ROUNDS = (0.12, 0.18, 0.3)
"""The shares of the record that serve while the model is rough."""
FULL_ROUNDS = 4
SIGNIFICANCE = 3.5
QUIETEST = 1e-4
"""The least noise assumed, relative to the field's standard deviation."""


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
    noise_std = max(noise_std, QUIETEST * float(np.nanstd(smoothed)))
    unseen = np.isnan(smoothed).all(axis=0)
    # The equation carries on through a dead sensor, but not through a continent.
    land = unseen & ~_isolated(unseen)
    low, high = np.nanmin(block.values), np.nanmax(block.values)
    limits = (float(low - (high - low) / 4), float(high + (high - low) / 4))
    model = first_transition(
        smoothed, land, block.grid.periodic, limits, choices.reach, choices.degree
    )
    tendencies = Tendencies.of(smoothed)
    states = np.nan_to_num(tendencies.thinned(2**12).states, nan=model.level)
    model = choose_stepping(model, states, noise_std)
    if choices.substeps:
        model = replace(model, substeps=choices.substeps, stages=4)
    whole = _first_tracker(
        model, tendencies, land, noise_std, np.isfinite(block.values).mean(), choices
    )
    region = _patch(land)
    part = whole
    if land[region].size < land.size:
        part = _first_tracker(
            model.cut(region),
            tendencies.cut(region),
            land[region],
            noise_std,
            np.isfinite(block.values).mean(),
            choices,
        )
    steps = max(VALUES // part.land.size, 200)
    sample = block.cut(_liveliest(tendencies.cut(region), min(steps, 2000)), region)
    run = tune_error(refine(part, sample, choices), sample, choices)
    tuned = replace(run.tracker, spread=run.spread)
    if part is whole:
        return tuned
    inner = inner_points(tuned.model, tuned.land)
    shift = (tuned.model.forcing - part.model.forcing)[inner].mean() * whole.model.gain
    model = replace(
        whole.model,
        terms=tuned.model.terms,
        coefficients=tuned.model.coefficients,
        forcing=whole.model.forcing + shift,
    )
    error = tuned.model_error / np.sqrt(np.mean(whole.pattern[region][inner] ** 2))
    return replace(
        whole,
        model=model,
        model_error=choices.model_error or error,
        noise_std=tuned.noise_std,
        spread=run.spread,
    )


def _trusted(smoothed: Estimate, values: Array) -> Array:
    """The smoothed states, with NaN deep in gaps, where they are little better than a guess."""
    vague = smoothed.std > max(2 * np.nanmedian(smoothed.std), 0.3 * np.nanstd(smoothed.mean))
    return np.where(vague & np.isnan(values), np.nan, smoothed.mean)


def _isolated(unseen: Array) -> Array:
    crowd = sum(
        np.roll(unseen, shift, axis) * 1 for axis in range(unseen.ndim) for shift in (-1, 1)
    )
    return unseen & (crowd == 0)


def _first_tracker(
    model: Transition,
    tendencies: Tendencies,
    land: Array,
    noise_std: float,
    share: float,
    choices: Choices,
) -> Tracker:
    model, pattern, excess = vary(model, tendencies, land)
    change = math.sqrt(np.nanmean(np.square(tendencies.changes)))
    spread = math.sqrt(
        np.nanmean(np.square(tendencies.states - np.nanmean(tendencies.states, axis=0)))
    )
    time_scale = float(np.clip(spread / change, 1, 50))
    low, high = model.limits
    visited = (low + (high - low) / 6, high - (high - low) / 6)
    local = land.size > GLOBAL
    members = choices.members or (24 if local else 40)
    return Tracker(
        model=model,
        noise_std=noise_std,
        model_error=0.1 * change * math.sqrt(time_scale),
        pattern=pattern,
        rim_error=excess * math.sqrt(time_scale),
        land=land,
        time_scale=time_scale,
        visited=visited,
        members=members,
        radius=choices.radius
        or (radius_for(members * (1 if land.ndim == 1 else 0.5), land.shape) if local else None),
        inflation=choices.inflation,
        seed=choices.seed,
    )


def _patch(land: Array) -> Region:
    """Of a few boxes along the diagonal, the one with the least land."""
    sides = np.array(compact_shape(land.shape, PATCH))
    corners = [((land.shape - sides) * share).astype(int) for share in (0.5, 0.25, 0.75, 0, 1)]
    boxes = [
        tuple(slice(a, a + n) for a, n in zip(corner.tolist(), sides.tolist()))
        for corner in corners
    ]
    return min(boxes, key=lambda box: land[box].sum())


def _liveliest(tendencies: Tendencies, steps: int) -> slice:
    """The stretch in which the field changes most, and so shows most of its equation."""
    power = (
        np.nan_to_num(np.square(tendencies.changes))
        .reshape(len(tendencies.changes), -1)
        .sum(axis=1)
    )
    if len(power) <= steps:
        return slice(None)
    totals = np.cumsum(power)
    first = int(np.argmax(totals[steps:] - totals[:-steps]))
    return slice(first, first + steps)


def refine(tracker: Tracker, block: Block, choices: Choices) -> Tracker:
    """Gauss-Newton rounds, on more of the record and with less model error as they succeed."""
    if len(tracker.model.terms) > MOST_REFINED:
        return replace(tracker, model_error=tracker.model_error / 3)
    judged = inner_points(tracker.model, tracker.land)
    varies = np.ptp(tracker.model.forcing[judged]) > 0
    total = len(block.times)
    lengths = [
        min(max(int(share * total), 60, 6000 // judged.sum()), total) for share in EARLY_ROUNDS
    ]
    best, pace, easing = None, 1.0, 3.0
    for count, length in enumerate([*lengths, *[total] * FULL_ROUNDS]):
        run = run_filter(tracker, block.cut(slice(0, length)), judged, refining=True)
        late = count >= len(lengths)
        if best is None or not _worse(run, best):
            best, pace = run, 1.0
        else:
            pace, easing = pace / 3, 1.0

        assert best.derivatives
        belief = best.derivatives.belief(pace)
        pruning = late and best is run
        model = (belief.pruned(SIGNIFICANCE) if pruning else belief).applied(best.tracker.model)
        if varies and pruning:
            missed = best.increments.reshape(-1, *model.shape)
            model = replace(
                model,
                forcing=model.forcing + model.gain * local_forcing(missed, judged) / model.scale,
            )
        tracker = replace(
            _with_noise(best, choices), model=model, model_error=best.tracker.model_error / easing
        )
        if pruning and best.derivatives.surprise() < 6 and not varies:
            break
    return tracker


def _worse(run: Run, than: Run) -> bool:
    """On the times that both count."""
    errors = run.squares[: len(than.squares)]
    both = (errors > 0) & (than.squares > 0)
    excess = (errors - than.squares)[both]
    return not excess.sum() <= 2 * math.sqrt(np.sum(np.square(excess)))


def _with_noise(run: Run, choices: Choices) -> Tracker:
    tracker = run.tracker
    if choices.noise_std is not None:
        return tracker
    least = max(tracker.noise_std / 2, QUIETEST * tracker.model.scale)
    return replace(tracker, noise_std=float(np.clip(run.noise_std, least, 2 * tracker.noise_std)))


def tune_error(tracker: Tracker, block: Block, choices: Choices) -> Run:
    """Walk the model error, by factors of 3, to where the one-step errors are least."""
    judged = inner_points(tracker.model, tracker.land)

    def attempt(error: float) -> Run:
        run = run_filter(replace(tracker, model_error=error), block, judged)

        return run

    if choices.model_error is not None:
        return attempt(choices.model_error)
    first = best = attempt(tracker.model_error)
    for factor in (3, 1 / 3):
        for _ in range(3):
            run = attempt(best.tracker.model_error * factor)
            if not run.squares.sum() < best.squares.sum():
                break
            best = run
        if best is not first:
            break
    return best
