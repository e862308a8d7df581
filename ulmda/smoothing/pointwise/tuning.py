"""Choose the settings that series share, by the likelihood of a sample.

The search starts from one kernel, one length and one noise level. Each elaboration must then pay
a price in cost (minus twice the log likelihood) for the freedom that it adds.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ulmda.fields import Array
from ulmda.smoothing.pointwise.forms import FormName
from ulmda.smoothing.pointwise.model import (
    ALONG,
    COMPANION,
    GAIN,
    LENGTH,
    NOISE,
    ODDS,
    STEP,
    STRETCH,
    Prior,
)
from ulmda.smoothing.pointwise.sampling import Observations, thin
from ulmda.smoothing.pointwise.search import line_search
from ulmda.smoothing.pointwise.series import Series
from ulmda.smoothing.pointwise.settings import Settings
from ulmda.smoothing.pointwise.whiteness import unpredictable_share

_FIRST_LENGTH = 4.0
_ROUGHER: tuple[FormName, ...] = ("matern-1", "matern-1/2")
_COMPANION_PRICE = 8
_PRICE_PER_SERIES = 3


def tune(
    sample: list[Observations],
    form: FormName | None = None,
    length: float | None = None,
    C: float | None = None,
    noise_std: float | None = None,
) -> Settings:
    """Tune what is None. Given a form, a length or C, the result is a plain ULM of one kernel."""
    parts, variance = thin(sample)
    prior = Prior(form or "matern-3/2", C, variance, length is None, noise_std is None)
    if not parts:
        ratio = 0.5 if prior.free_noise else None
        blind = Settings(prior, noise_std or 0.0, length or 1.0)
        return replace(blind, own_length=True, noise_per_roughness=ratio)
    search = _Search(parts)
    fit = search.first(prior, length or _FIRST_LENGTH, noise_std)
    plain = form is not None or length is not None or C is not None
    if not plain:
        fit = search.with_white_noise(search.with_rougher_kernel(search.with_companion(fit)))
    found = search.settings(search.without_noise(search.descend(fit, STEP / 3), plain))
    noise_std = found.noise_std if noise_std is None else noise_std
    return replace(found, noise_std=noise_std, length=length or found.length)


class _Fit(NamedTuple):
    prior: Prior
    points: list[Array]
    cost: float = np.inf
    own_length: bool = False
    own_noise: bool = False

    def moved(self, offset: Array) -> "_Fit":
        return self._replace(points=[point + offset for point in self.points])

    def placed(self, row: int, value: float) -> "_Fit":
        return self._replace(points=[np.where(ALONG[row], value, p) for p in self.points])

    def under(self, **changes: Any) -> "_Fit":
        return self._replace(prior=replace(self.prior, **changes))


class _Search:
    def __init__(self, parts: list[Series]) -> None:
        self.parts = parts
        self.values = sum(float(part.count.sum()) for part in parts)
        self.series = sum(int(part.tunable.sum()) for part in parts)
        self.roughness = self._pooled([part.roughness for part in parts])
        # A smaller fall in cost may be real, but would not show in the estimate.
        self.negligible = 0.002 * self.values

    def first(self, prior: Prior, length: float, noise_std: float | None) -> _Fit:
        """One kernel, with a length and a noise level that are shared unless series differ."""
        noise = np.sqrt(np.median(self.roughness)) if noise_std is None else noise_std
        start = Settings(prior, noise, length)
        fit = self._with_own_lengths(self.descend(self._from(start)))
        if not prior.free_noise or self.roughness.max() <= 1.5 * self.roughness.min():
            return fit
        rival = self._from(replace(start, noise_per_roughness=1.0))._replace(own_noise=True)
        rival = self._with_own_lengths(self.descend(rival))
        return rival if self._charged(rival) < self._charged(fit) - self.negligible else fit

    def with_companion(self, fit: _Fit) -> _Fit:
        """Try a second prior: as roughness on a slow kernel, or a level that jumps or drifts."""
        length = self._typical(fit, LENGTH)
        level = fit.moved(-0.2 * ALONG[LENGTH]).placed(COMPANION, length + 2.5).placed(ODDS, 0)
        rough = fit.placed(LENGTH, max(length + 1, 3)).placed(COMPANION, 1).placed(ODDS, -1.5)
        rough = rough.moved(-0.5 * fit.prior.free_noise * ALONG[NOISE])
        best = self._better(fit, rough._replace(own_length=False).under(companion="exponential"))
        best = self._better(best, level.moved(2 * ALONG[COMPANION]).under(companion="exponential"))
        best = self._better(best, level.under(companion="smooth"))
        if best is fit:
            return fit
        if best.own_noise:
            # What looked like different noise may have been the companion's roughness.
            shared = best.placed(NOISE, self._typical(best, NOISE))._replace(own_noise=False)
            best = self._better(best, shared)
        return self._with_own_lengths(best)

    def with_rougher_kernel(self, fit: _Fit) -> _Fit:
        for form in _ROUGHER:
            rival = fit.moved(0.2 * ALONG[LENGTH]).under(form=form)
            if (better := self._better(fit, rival)) is fit:
                break
            fit = better
        return fit

    def with_white_noise(self, fit: _Fit) -> _Fit:
        """Lower the noise level to what cannot be predicted, and hold it there."""
        if not fit.prior.free_noise:
            return fit
        share = max(
            unpredictable_share(part, np.exp(point[NOISE]))
            for part, point in zip(self.parts, fit.points)
        )
        if share == 1:
            return fit
        held = fit.moved(np.log(share + 1e-30) * ALONG[NOISE]).under(free_noise=False)
        short = held.placed(LENGTH, 0).placed(ODDS, -np.inf).under(companion=None)
        return self.with_companion(self.descend(short._replace(own_length=False)))

    def without_noise(self, fit: _Fit, plain: bool) -> _Fit:
        """Stay on the observations, unless they give evidence of noise."""
        if not fit.prior.free_noise or fit.prior.C is not None:
            return fit
        exact = fit.placed(NOISE, -np.inf).under(free_noise=False)._replace(own_noise=False)
        rivals, goal = [exact], fit.cost + 2
        if not plain:
            # A random walk looks much like something smoother with noise on it.
            spread = self._pooled([part.spread for part in self.parts])
            length = -np.log(np.median(1.5 * self.roughness / spread) + 1e-9)
            walk = exact.placed(COMPANION, length).placed(ODDS, 4).under(companion="exponential")
            rivals.append(walk)
        for rival in rivals:
            if self._cost(rival) < goal + 0.15 * self.values:
                rival = self.descend(rival, goal=goal)
                if rival.cost < goal:
                    return rival.under(free_noise=True)
        return fit

    def descend(self, fit: _Fit, step: float = STEP, goal: float = np.inf) -> _Fit:
        """Move all series together, until the cost stalls or `goal` is out of reach."""
        fit = fit._replace(cost=self._cost(fit))
        for _ in range(12):
            before = fit.cost
            for direction in self._directions(fit.prior):
                fit = self._along(fit, direction, step)
            fallen = before - fit.cost
            if fallen < 0.5 + 0.2 * self.negligible or fit.cost - fallen > goal:
                break
        return fit

    def settings(self, fit: _Fit) -> Settings:
        length, companion, odds, noise, gain = (
            float(np.exp(self._typical(fit, row))) for row in range(len(ALONG))
        )
        logs = self._pooled([fit.prior.log_C(*pair) for pair in zip(self.parts, fit.points)])
        C = fit.prior.C or float(np.exp(np.median(logs)))
        found = Settings(fit.prior, noise**0.5, length, companion, odds, gain, typical_C=C)
        if fit.own_noise:
            levels = np.exp(self._row(fit, NOISE))
            ratio = np.median(levels / np.maximum(self.roughness, 1e-3 * levels))
            found = replace(found, noise_per_roughness=float(ratio))
        return self._with_memory(found, fit) if fit.own_length else found

    def _with_memory(self, found: Settings, fit: _Fit) -> Settings:
        """Predict each series' length from its memory, which may spare it a search of its own."""
        memory, lengths = self._pooled([part.memory for part in self.parts]), self._row(fit, LENGTH)
        offsets = memory - memory.mean()
        power = np.clip(offsets @ (lengths - lengths.mean()) / (offsets @ offsets + 0.1), 0, 1)
        shift = np.exp(np.median(lengths - power * offsets)) / found.length
        guided = replace(
            found,
            length=float(found.length * shift),
            companion_length=float(found.companion_length * shift),
            memory_power=float(power),
            memory=float(memory.mean()),
        )
        loss = self._cost(self._from(guided)) - fit.cost
        return replace(guided, own_length=loss > _PRICE_PER_SERIES * self.series + self.negligible)

    def _with_own_lengths(self, fit: _Fit) -> _Fit:
        if self.series == 1 or not fit.prior.free_length:
            return fit
        points = [fit.prior.refine(*pair, [STRETCH]) for pair in zip(self.parts, fit.points)]
        rival = fit._replace(points=points, own_length=True)
        rival = rival._replace(cost=self._cost(rival))
        worthwhile = self._charged(rival) < self._charged(fit) - self.negligible
        return self.descend(rival) if worthwhile else fit

    def _better(self, fit: _Fit, rival: _Fit) -> _Fit:
        goal = self._charged(fit) - self._charged(rival._replace(cost=1 + self.negligible))
        rival = self.descend(rival, goal=goal)
        return rival if rival.cost < goal else fit

    def _charged(self, fit: _Fit) -> float:
        each = _PRICE_PER_SERIES * self.series * (fit.own_length + fit.own_noise)
        return fit.cost + each + _COMPANION_PRICE * bool(fit.prior.companion)

    def _along(self, fit: _Fit, direction: Array, step: float) -> _Fit:
        def cost(offsets: Array, _: Array) -> Array:
            return np.array(
                [self._cost(fit.moved(direction * offsets)) if offsets[0] else fit.cost]
            )

        moved = fit.moved(direction * line_search(cost, np.ones(1, bool), step))
        points = [fit.prior.bounded(*pair) for pair in zip(self.parts, moved.points)]
        moved = fit._replace(points=points, cost=self._cost(moved))
        return moved if moved.cost < fit.cost else fit

    def _directions(self, prior: Prior) -> list[Array]:
        directions = [ALONG[LENGTH]] if prior.free_length else [ALONG[GAIN]] * (prior.C is None)
        # The data pin down how much each part changes from one step to the next. These two keep
        # the kernel's change, and the companion's, about the same.
        if prior.companion == "smooth":
            directions += [2 * ALONG[ODDS] - ALONG[LENGTH] / 4, 2 * ALONG[COMPANION]]
        elif prior.companion:
            directions += [2 * ALONG[ODDS], 2 * (ALONG[ODDS] + ALONG[COMPANION])]
        return directions + [ALONG[NOISE]] * prior.free_noise

    def _from(self, settings: Settings) -> _Fit:
        return _Fit(settings.prior, [settings.start(part) for part in self.parts])

    def _cost(self, fit: _Fit) -> float:
        return sum(float(fit.prior.cost(*pair).sum()) for pair in zip(self.parts, fit.points))

    def _pooled(self, arrays: list[Array]) -> Array:
        return np.concatenate([array[part.tunable] for array, part in zip(arrays, self.parts)])

    def _row(self, fit: _Fit, row: int) -> Array:
        return self._pooled([point[row] for point in fit.points])

    def _typical(self, fit: _Fit, row: int) -> float:
        return float(np.sort(self._row(fit, row))[self.series // 2])
