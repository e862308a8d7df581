"""An ensemble filter's cycle: forecast, analyse, inflate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ulmda.ensemble import inflation
from ulmda.ensemble.analysis import Departures, Scheme, analyse_globally, rotate
from ulmda.ensemble.local import analyse_locally
from ulmda.ensemble.localisation import Localisation
from ulmda.ensemble.statistics import compare, moments, recentre
from ulmda.errors import DivergedError
from ulmda.fields import Array

State = dict[str, Array]
"""`members` (members, size), their `mean` and `std`, and counters: numeric arrays of fixed size."""

MODEL_ERROR, PERTURBATION, ROTATION = range(3)
LOST = 3.0
"""The running misfit above which a filter has lost track. On track, it is 1."""
SETTLING = 100
"""Analyses during which a new filter may be off track."""
_EQUAL_WEIGHTS = np.empty(0)


class Streams:
    """Random numbers that depend on the seed and a count alone, however a run is cut."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.SFC64(seed)
        self._rng, self._seeded = np.random.Generator(self._bits), self._bits.state

    def at(self, purpose: int, count: int) -> np.random.Generator:
        words = self._seeded["state"]["state"]
        words[0], words[1] = count, purpose
        self._bits.state = self._seeded
        self._bits.random_raw(24, output=False)  # The generator's own way to stir in a seed.
        return self._rng


@dataclass(frozen=True)
class Filter:
    """A filter's settings. It is cheap to make: give each thread its own.

    Observations are values of the state's first columns.
    """

    step: Callable[[Array], Array]
    """One model step of states (rows, size), as a new array."""
    scheme: Scheme
    noise_std: float
    inflation: float | None = None
    """Multiplies the anomalies after each analysis. None tunes it as the filter runs."""
    model_error: float | Array = 0.0
    """The std of the noise added at each model step: one number, or one for each point."""
    rotate: bool = False
    localisation: Localisation | None = None
    seed: int = 0
    warm_up: bool = False
    """Whether to inflate and localise more at first, as the ensemble is far from the truth."""

    @cached_property
    def _streams(self) -> Streams:
        return Streams(self.seed)

    @cached_property
    def _noisy(self) -> bool:
        return bool(np.any(self.model_error))

    def start(self, members: Array) -> State:
        """The state before any observation. Unobserved points never inflate past this spread."""
        members = np.array(members, float, order="C")
        mean, std = np.empty((2, members.shape[1]))
        moments(members, mean, std)
        return {
            "members": members,
            "mean": mean,
            "std": std,
            "ceiling": std.copy(),
            "drift": np.zeros_like(mean),
            "control": inflation.first_control(),
            "steps": np.array(0),
            "track": np.array([0.0, 1.0, 0.0]),  # Analyses, running misfit, analyses off track.
        }

    def forecast(self, state: State, steps: int = 1) -> State:
        """The state after `steps` model steps. The one given is left as it was."""
        state = dict(state)
        rows, done = state["members"], int(state["steps"])
        count, size = rows.shape
        if self.inflation is None:
            # One more row, offset from the first member, carries the drift through the model.
            rows = np.concatenate([rows, rows[:1] + state["drift"]])
        for index in range(done, done + steps):
            rows = self.step(rows)
            if self._noisy:
                noise = self._streams.at(MODEL_ERROR, index).standard_normal((count, size))
                noise = recentre(noise, 1.0, np.zeros(size)) * self.model_error
                rows[:count] += noise
                rows[count:] += noise[0]
        rows = np.ascontiguousarray(rows, float) if steps else rows.copy()
        members, mean, std = rows[:count], np.empty(size), np.empty(size)
        if not moments(members, mean, std) < 1e300:
            raise DivergedError(f"the ensemble diverged: it blew up by model step {done + steps}")
        if self.inflation is None:
            state["drift"] = rows[count] - rows[0]
        state.update(members=members, mean=mean, std=std, steps=np.array(done + steps))
        return state

    def analyse(
        self,
        state: State,
        values: Array,
        weights: Array | None = None,
        window: tuple[Array, int] | None = None,
    ) -> Array | None:
        """Take in one time's flat `values`, NaN where missing, changing `state` from `forecast`.

        A smoother passes a `window`: ensembles (layers, members, size) to update together, and
        which is the state's. Returns each point's inflation, if anything was observed.
        """
        members, analyses = state["members"], int(state["track"][0])
        weights = _EQUAL_WEIGHTS if weights is None else np.array(weights, float)
        points, anomalies, innovations, scales, misfit = compare(
            members, state["mean"], state["std"], np.array(values, float), weights, self.noise_std
        )
        if not len(points):
            return None
        departures = Departures(points, anomalies, innovations)
        self._update(*(window or (members[None], 0)), departures, analyses)
        posterior = np.empty((2, members.shape[1]))
        mean, std = posterior[0], posterior[1]
        moments(members, mean, std)
        factor = self.inflation or self._adapt(state, posterior, points, innovations[0] * scales)
        if self.warm_up:
            factor = max(factor, inflation.warm_up(analyses))
        state.update(mean=mean, std=std, track=_tracked(state["track"], misfit))
        return inflation.inflate(members, mean, std, float(factor), state["ceiling"], points)

    def _adapt(self, state: State, posterior: Array, points: Array, pulls: Array) -> float:
        prior = np.array([state["mean"], state["std"]])
        agreement, lost = inflation.follow_drift(state["drift"], prior, posterior, points, pulls)
        state["control"] = state["control"].copy()  # It is shared with earlier states.
        least = 0.0 if self._noisy else 0.1  # Model error already keeps an ensemble alive.
        return inflation.adapt(state["control"], state["track"], agreement, lost, least)

    def _update(self, ensembles: Array, newest: int, departures: Departures, analyses: int) -> None:
        if self.scheme == "enkf":
            points, anomalies, innovations = departures
            noise = self._streams.at(PERTURBATION, analyses).standard_normal(anomalies.shape)
            perturbed = recentre(noise, 1 / math.sqrt(len(noise) - 1), innovations[0])
            departures = Departures(points, anomalies, perturbed)
        if self.localisation is None:
            analyse_globally(self.scheme, ensembles, departures)
        else:
            reach = self.localisation.opening(analyses) if self.warm_up else self.localisation
            analyse_locally(self.scheme, ensembles, departures, reach, newest)
        if self.rotate:
            rotate(ensembles, self._streams.at(ROTATION, analyses))


def divergence(state: State) -> tuple[str, ...]:
    """A sentence for the user, if the filter has been off track."""
    analyses, misfit, lost = state["track"].tolist()
    often = lost >= max(20, analyses / 50)
    if not often and misfit <= LOST:
        return ()
    when = f"at {lost:.0f} of {analyses:.0f} observed times" if often else "at the end"
    return (
        f"the filter diverged {when}: its errors were far above its spread. Check the model and "
        "noise_std, or use more members, inflation, model_error or localisation",
    )


def _tracked(track: Array, misfit: float) -> Array:
    analyses, running, lost = track.tolist()
    running += (min(misfit, 20.0) - running) / 20  # Capped, so that one outlier is no divergence.
    return np.array([analyses + 1, running, lost + (running > LOST and analyses >= SETTLING)])
