"""Improves a tracker by the one-step errors of its own filter: first the model, then its error."""

from dataclasses import replace

import numpy as np

from ulmda.dynamics.derivatives import Derivatives
from ulmda.dynamics.runs import Run, run_filter
from ulmda.dynamics.tracker import Tracker
from ulmda.dynamics.variation import local_forcing
from ulmda.fields import Block

MOST_TERMS = 60
"""A model with more stays as the regression left it."""
MOST_FORCINGS = 64
"""The most grid points that each have their forcing refined."""
EARLY_SHARES = (0.1, 0.15, 0.3)
"""Of the record, for the rounds in which the model is rough."""
WORK = 2**23
"""About the most values times numbers in a round."""
ROUNDS = 8
SETTLED, NEARLY_SETTLED = 2.0, 12.0
"""The `surprise` below which another round would change nothing, or little."""
SIGNIFICANCE = 3.5
QUIETEST = 1e-4
"""The least noise assumed, relative to the field's standard deviation."""


def refine(tracker: Tracker, block: Block, find_noise: bool, thorough: bool) -> Tracker:
    """Gauss-Newton rounds, on more of the record and with less model error while they succeed."""
    if len(tracker.model.terms) > MOST_TERMS:
        return tracker
    size, inner = tracker.land.size, tracker.inner
    local = size <= MOST_FORCINGS and bool(np.ptp(tracker.model.forcing[inner]))
    enough = SETTLED if thorough else NEARLY_SETTLED
    best, pace, easing, spent = None, 1.0, 3.0, 0
    for count in range(ROUNDS):
        early = count < len(EARLY_SHARES)
        cost = size * (len(tracker.model.terms) + tracker.members)
        steps = min(len(block.times), max(WORK // cost, 100))
        if early:
            steps = min(max(int(EARLY_SHARES[count] * steps), 40, 6000 // size), steps)
        derivatives = Derivatives(tracker, local and not early)
        run = run_filter(tracker, block.cut(slice(0, steps)), derivatives)
        spent += steps * cost
        if best is None or run.lead_over(best) > -2:
            best, trusted, pace = run, derivatives, 1.0
        else:
            pace, easing = pace / 3, 1.0
        settled = best is run and not early and derivatives.surprise() < enough
        if not (early or local) and size <= MOST_FORCINGS:
            local = bool(local_forcing(run.increments, inner)[inner].any())
            settled &= not local
        tracker = replace(
            best.tracker,
            model=trusted.belief(pace).pruned(SIGNIFICANCE if best is run and not early else 0),
            model_error=best.tracker.model_error / easing,
            noise_std=next_noise(best) if find_noise else tracker.noise_std,
        )
        if settled:
            return tracker
        if spent > 2.5 * WORK:
            break
    assert best
    last = run_filter(tracker, block.cut(slice(0, len(best.squares))))
    return tracker if last.lead_over(best) > -2 else best.tracker


def next_noise(run: Run) -> float:
    used = run.tracker.noise_std
    return min(max(run.noise_std, used / 2, QUIETEST * run.tracker.model.scale), 2 * used)


def tune_error(tracker: Tracker, block: Block) -> Run:
    """Walk the model error by factors of 3, from one that is likely too large.

    From below, the errors are too flat to show the way.
    """
    first = best = run_filter(tracker, block)
    for factor in (1 / 3, 3):
        for _ in range(4):
            run = run_filter(replace(tracker, model_error=best.tracker.model_error * factor), block)
            if not run.lead_over(best) > 0:
                break
            best = run
        if best is not first:
            break
    return best
