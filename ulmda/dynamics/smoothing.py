"""The fixed-lag ensemble smoother at every few times, and the model's own path between them.

A good model makes observations useful over a hundred steps, and each time that a smoother keeps
costs as much as the filter. But with a good model, a few kept times also fix those in between.
"""

import math

import numpy as np

from ulmda.dynamics.tracker import Tracker, evenly_spaced
from ulmda.ensemble.smoother import Window
from ulmda.fields import Array, Block, Estimate

KEPT = 8
"""Times in the smoother's window."""


def useful_lag(tracker: Tracker) -> int:
    """The steps until chaos or the model's error has cut the tie between two times."""
    memory = (tracker.spread / tracker.model_error) ** 2 if tracker.model_error else math.inf
    return math.ceil(max(KEPT, min(10 * tracker.time_scale, 2 * memory)))


def smooth(tracker: Tracker, block: Block, lag: int, guess: Array) -> Estimate:
    """Estimates from the observations up to about `lag` steps later.

    The ensemble starts round `guess`, a rough estimate at the first time.
    """
    even, rows = evenly_spaced(block)
    cycle, (values, weights) = tracker.filter(), tracker.observations(even)
    state = tracker.start(cycle, Block(even.times[:1], guess[None], block.grid))
    stride = max(1, math.ceil(lag / KEPT))
    anchors = np.append(np.arange(0, len(values) - 1, stride), len(values) - 1)
    mean, std = np.empty((2, *values.shape))
    window = Window(min(lag // stride + 1, len(anchors)), *state["members"].shape)
    for index, (done, anchor) in enumerate(zip([-1, *anchors], anchors)):
        for time in range(done + 1, anchor + 1):
            state = cycle.forecast(state, min(time, 1))
            window.analyse(index, cycle, state, values[time], weights[time])
        ready = index - window.depth + 1
        for past in range(max(ready, 0), len(anchors) if anchor == anchors[-1] else ready + 1):
            window.release(past, mean[anchors[past]], std[anchors[past]])
    _bridge(tracker, anchors, mean, std)
    std *= _calibration(tracker, lag)
    return Estimate(mean[rows].reshape(block.values.shape), std[rows].reshape(block.values.shape))


def _calibration(tracker: Tracker, lag: int) -> float:
    """Two corrections to the std, whose sizes come from twin experiments.

    Adaptive inflation errs on the high side at every step of the lag. And a model's error
    persists, where the smoother takes it for white noise that averages out.
    """
    caution = 4e-4 * min(lag, 10 * tracker.time_scale)
    persistence = 0.15 * min(12 * tracker.model_error / tracker.spread, 1) if lag else 0
    return (1 + persistence) / (1 + caution)


def _bridge(tracker: Tracker, anchors: Array, mean: Array, std: Array) -> None:
    """Fill the times between anchors with the model's path, bent to meet the next anchor."""
    starts, ends = anchors[:-1], anchors[1:]
    lengths, path, misses = ends - starts, mean[starts], mean[ends]
    for step in range(1, lengths.max(initial=0) + 1):
        path = tracker.model.step_rows(path)
        mean[starts[step < lengths] + step] = path[step < lengths]
        misses[step == lengths] -= path[step == lengths]
    errors = np.square(tracker.error)
    for step in range(1, lengths.max(initial=0)):
        inside = step < lengths
        times, share = starts[inside] + step, (step / lengths[inside])[:, None]
        mean[times] += share * misses[inside]
        variance = (1 - share) * std[starts[inside]] ** 2 + share * std[ends[inside]] ** 2
        std[times] = np.sqrt(variance + step * (1 - share) * errors / 2)
