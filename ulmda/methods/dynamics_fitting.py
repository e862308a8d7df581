"""Fits `dynamics`: learns a transition, and keeps it only if it beats `pointwise`."""

import math
from dataclasses import fields, replace

import numpy as np

from ulmda.dynamics.learning import Choices, learn
from ulmda.dynamics.smoothing import KEPT, useful_lag
from ulmda.dynamics.tracker import Tracker, evenly_spaced
from ulmda.errors import InputError, require_memory
from ulmda.fields import Array, Block, Grid, Record
from ulmda.methods.base import Forecaster
from ulmda.methods.dynamics import FEWEST_STEPS, Dynamics, obstacle
from ulmda.methods.extrapolation import fit_extrapolation
from ulmda.methods.learned import DynamicsForecaster, DynamicsSmoother
from ulmda.methods.pointwise import Pointwise, PointwiseSmoother
from ulmda.methods.withholding import Trial

LEARNING_VALUES, LEARNING_STEPS = 2**22, 3000
TRIAL_VALUES = 2**15


def fit_smoother(method: Dynamics, record: Record) -> DynamicsSmoother:
    pointwise = Pointwise.smoother(method, record)
    try:
        tracker = _learn(method, record, pointwise)
        lag = useful_lag(tracker) if method.lag is None else method.lag
        fitted = DynamicsSmoother(pointwise=pointwise, tracker=tracker, lag=lag)
        trial = Trial.of([_stretch(record, tracker)], method.seed)
        _require_better(trial.errors(fitted), trial.errors(pointwise), "withheld observations")
    except InputError as failure:
        return DynamicsSmoother(pointwise=pointwise, reason=_reason(method, failure))
    _save(method, record, tracker)
    return fitted


def fit_forecaster(method: Dynamics, record: Record, horizon: int) -> DynamicsForecaster:
    pointwise = fit_extrapolation(method, record, horizon)
    try:
        tracker = _learn(method, record, None)
        fitted = DynamicsForecaster(pointwise=pointwise, tracker=tracker, shape=record.grid.shape)
        block = _stretch(record, tracker)
        theirs = _one_step_errors(pointwise, block)
        _require_better(_one_step_errors(fitted, block), theirs, "the next observations")
    except InputError as failure:
        return DynamicsForecaster(pointwise=pointwise, reason=_reason(method, failure))
    _save(method, record, tracker)
    return fitted.model_copy(update={"usual_error": float(np.nanmean(np.square(theirs)))})


def _learn(method: Dynamics, record: Record, pointwise: PointwiseSmoother | None) -> Tracker:
    if reason := obstacle(record):
        raise InputError(reason)
    members = method.members or 40
    require_memory(8 * (KEPT + 12) * members * record.grid.size, f"a filter with {members} members")
    pointwise = pointwise or Pointwise.smoother(method, record)
    steps = min(LEARNING_VALUES // record.grid.size, LEARNING_STEPS)
    block = _squeezed(evenly_spaced(_whole_grid(record, steps))[0])
    choices = Choices(**{key.name: getattr(method, key.name) for key in fields(Choices)})
    smoothed = pointwise.smooth(block)
    try:
        with np.errstate(all="raise", under="ignore"):
            tracker = learn(block, smoothed, pointwise.noise_std, choices)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError("the observations do not determine a model") from None
    return replace(tracker, model=replace(tracker.model, dt=record.step or 1.0))


def _squeezed(block: Block) -> Block:
    values, axes = block.values.squeeze(), zip(block.grid.shape, block.grid.periodic)
    grid = Grid(values.shape[1:], tuple(periodic for size, periodic in axes if size > 1))
    weights = None if block.weights is None else block.weights.squeeze()
    return Block(block.times, values, grid, weights)


def _whole_grid(record: Record, steps: int) -> Block:
    steps = max(steps, FEWEST_STEPS)
    return record.sample(steps * record.grid.size, patches=1, steps=steps)[0]


def _stretch(record: Record, tracker: Tracker) -> Block:
    """Long enough for the filter to settle, and for a fair trial."""
    return _whole_grid(
        record, max(TRIAL_VALUES // record.grid.size, math.ceil(8 * tracker.time_scale))
    )


def _one_step_errors(forecaster: Forecaster, block: Block) -> Array:
    """Weighted, at the observations of the block's second half."""
    half = len(block.times) // 2
    state, errors = forecaster.start(block.cut(slice(0, half))), []
    for time in range(half, len(block.times)):
        new = block.cut(slice(time, time + 1))
        error = forecaster.predict(state, new.times).mean - new.values
        errors.append(
            (error if new.weights is None else error * np.sqrt(new.weights))[
                np.isfinite(new.values)
            ]
        )
        state = forecaster.advance(state, new)
    return np.concatenate(errors)


def _require_better(ours: Array, theirs: Array, what: str) -> None:
    """By more than chance would give."""
    gains = (np.square(theirs) - np.square(ours))[np.isfinite(theirs)]
    if not gains.sum() > 2 * math.sqrt(np.sum(np.square(gains))):
        raise InputError(f"the learned model does not predict {what} better than pointwise")


def _reason(method: Dynamics, failure: InputError) -> str:
    return f"{failure}; no model was saved" if method.save_model else str(failure)


def _save(method: Dynamics, record: Record, tracker: Tracker) -> None:
    if method.save_model:
        from ulmda.methods.saved_model import save_model

        model, shape = tracker.model, record.grid.shape
        save_model(
            replace(model, forcing=model.forcing.reshape(shape), gain=model.gain.reshape(shape)),
            method.save_model,
        )
