"""An ensemble filter's cycle: forecast, analyse, inflate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulmda.ensemble.analysis import Departures, Scheme, analyse_globally, rotate
from ulmda.ensemble.inflation import adapt, first_control, inflate, moments, warm_up
from ulmda.ensemble.local import analyse_locally
from ulmda.ensemble.localisation import Localisation
from ulmda.errors import DivergedError
from ulmda.fields import Array

State = dict[str, Array]
"""`members` (members, size), their `mean` and `std`, and counters: numeric arrays of fixed size."""

SHARPEST = 1e12
"""The most variance, in units of the noise's, that one analysis takes in with digits to spare."""


class Streams:
    """Random numbers that depend on the seed and a count alone, however a run is cut."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.Generator(np.random.Philox(seed))
        self._origin = self._rng.bit_generator.state

    def at(self, purpose: int, count: int) -> np.random.Generator:
        self._origin["state"]["counter"][2:] = count, purpose
        self._rng.bit_generator.state = self._origin
        return self._rng


@dataclass(frozen=True)
class Filter:
    """A filter's settings. It is cheap to make: give each thread its own.

    Observations are of the first columns of the state. Any columns after those, such as a
    model's coefficients, are estimated too, though not under localisation.
    """

    step: Callable[[Array], Array]
    """One model step of states (rows, size). It may overwrite them."""
    scheme: Scheme
    noise_std: float
    inflation: float | Array | None = None
    """Multiplies the anomalies after each analysis: one number, one a column, or self-tuned."""
    model_error: float | Array = 0.0
    """The std of the noise added at each model step: one number, or one a column."""
    rotate: bool = False
    localisation: Localisation | None = None
    seed: int = 0
    warm_up: bool = False
    """Whether to inflate more at first, for a first ensemble that is far from the truth."""

    @cached_property
    def _streams(self) -> Streams:
        return Streams(self.seed)

    @cached_property
    def _noisy(self) -> bool:
        return bool(np.any(self.model_error))

    def start(self, members: Array) -> State:
        """The state before any observation. Unobserved points never inflate past this spread."""
        members = np.array(members, float, order="C")
        mean, std = moments(members)
        return {
            "members": members,
            "mean": mean,
            "std": std,
            "ceiling": std.copy(),
            "drift": np.zeros_like(mean),
            "control": first_control(),
            "counts": np.zeros(2, np.int64),  # Model steps and analyses so far.
        }

    def forecast(self, state: State, steps: int = 1) -> State:
        """The state after `steps` model steps. The one given is left as it was."""
        members, drift = state["members"], state["drift"]
        count = len(members)
        # One more row, offset from the first member, carries the drift through the model.
        adaptive = self.inflation is None
        rows = np.concatenate([members, members[:1] + drift]) if adaptive else members.copy()
        done = int(state["counts"][0])
        for index in range(done, done + steps):
            rows = self.step(rows)
            if self._noisy:
                noise = self._streams.at(0, index).standard_normal(members.shape)
                noise = (noise - noise.mean(axis=0)) * self.model_error
                rows = rows + noise[np.arange(len(rows)) % count]
        rows = np.ascontiguousarray(rows, float)
        mean, std = moments(rows[:count])
        if not std.max() < 1e150:
            raise DivergedError(f"the ensemble diverged: it blew up at model step {done + steps}")
        return {
            **state,
            "members": rows[:count],
            "mean": mean,
            "std": std,
            "drift": rows[count] - rows[0] if adaptive else drift,
            "control": state["control"].copy(),
            "counts": state["counts"] + (steps, 0),
        }

    def analyse(
        self, state: State, values: Array, weights: Array | None = None, window: Array | None = None
    ) -> None:
        """Take in one time's flat `values` (NaN where missing), changing `state`.

        A smoother passes a `window` (layers, members, size) of ensembles to update together,
        one of which is the state's.
        """
        points = np.flatnonzero(np.isfinite(values))
        if not points.size:
            return
        members, prior_mean, prior_std = state["members"], state["mean"], state["std"]
        ensembles = members[None] if window is None else window
        analyses = int(state["counts"][1])
        unit = math.sqrt(len(members) - 1)
        scale = np.full(len(points), 1 / self.noise_std)
        if weights is not None:
            scale *= np.sqrt(weights[points])
        spread = prior_std[points] * scale
        variance = spread @ spread
        if variance > SHARPEST:
            scale *= math.sqrt(SHARPEST / variance)
        centre = prior_mean[points]
        innovations = (values[points] - centre) * scale
        anomalies = (members.take(points, axis=1) - centre) * (scale / unit)
        pulls = innovations[None]
        if self.scheme == "enkf":
            noise = self._streams.at(1, analyses).standard_normal(anomalies.shape)
            pulls = noise + (innovations - noise.mean(axis=0))
        departures = Departures(points, anomalies, pulls / unit)
        if self.localisation is None:
            analyse_globally(self.scheme, ensembles, departures)
        else:
            analyse_locally(self.scheme, ensembles, departures, self.localisation)
        if self.rotate:
            rotate(ensembles, self._streams.at(2, analyses))
        mean, std = moments(members)
        factor = self.inflation
        if factor is None:
            drift = state["drift"]
            agreement = innovations @ (drift[points] * scale)
            kept = (std / np.maximum(prior_std, 1e-300)) ** 2
            lost = 1 - math.sqrt(kept[points].mean())
            factor = adapt(state["control"], analyses, agreement, lost)
            state["drift"] = np.clip(drift * kept + (mean - prior_mean), -3 * std, 3 * std)
        if self.warm_up:
            factor = np.maximum(factor, 1 + warm_up(analyses))
        state["mean"] = mean
        state["std"] = inflate(members, mean, std, factor, state["ceiling"], points)
        state["counts"][1] += 1
