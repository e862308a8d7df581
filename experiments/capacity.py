"""Training and test error against capacity, for polynomial fits and the ULM.

After Kégl's lecture "Multivariate classification" (2010): training error always falls with
capacity, test error does not. Leave-one-out finds the turn without a test set.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import Chebyshev
from sklearn.metrics import root_mean_squared_error as rmse

from ulmda import ULMRegressor

NOISE, ROWS, LENGTH = 0.3, 30, 0.3
DEGREES, TRADE_OFFS = np.arange(16), np.logspace(-3, 11, 29)


def sample(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = rng.uniform(-1, 1, rows)
    return x, np.sin(5 * x) + x + rng.normal(0, NOISE, rows)


def errors(seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """(training, test) errors by degree and by C, and the test error of the default ULM."""
    rng = np.random.default_rng(seed)
    sets = sample(ROWS, rng), sample(1000, rng)
    (x, y), (new_x, new_y) = sets
    polynomials = [Chebyshev.fit(x, y, degree) for degree in DEGREES]
    machines = [ULMRegressor(length=LENGTH, C=C).fit(x[:, None], y) for C in TRADE_OFFS]
    return (
        np.array([[rmse(truth, fit(at)) for at, truth in sets] for fit in polynomials]),
        np.array(
            [[rmse(truth, fit.predict(at[:, None])) for at, truth in sets] for fit in machines]
        ),
        rmse(new_y, ULMRegressor().fit(x[:, None], y).predict(new_x[:, None])),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("capacity.png"))
    parser.add_argument("--samples", type=int, default=40, help="training sets to take medians of")
    options = parser.parse_args(arguments)
    runs = [errors(seed) for seed in range(max(options.samples, 1))]
    by_degree, by_C, tuned = (np.median(part, axis=0) for part in zip(*runs))

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, capacity, curves in ((left, DEGREES, by_degree), (right, TRADE_OFFS, by_C)):
        axes.plot(capacity, curves, marker=".", label=["training", "test"])
        axes.axhline(NOISE, color="0.5", linestyle=":", label="noise")
    right.axhline(tuned, color="C2", linestyle="--", label="test, all left to leave-one-out")
    left.set(title="Polynomial", xlabel="degree", ylabel="median RMS error", ylim=(0, 1.2))
    right.set(title=f"ULM, Gaussian of length {LENGTH}", xlabel="C", xscale="log")
    right.legend()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.output, dpi=120)

    for name, capacity, curves in (("degree", DEGREES, by_degree), ("C", TRADE_OFFS, by_C)):
        for row in (0, curves[:, 1].argmin(), -1):
            training, test = curves[row]
            print(f"{name} = {capacity[row]:.3g}: training {training:.3f}, test {test:.3f}")
    print(f"default ULM: test {tuned:.3f}")


if __name__ == "__main__":
    main()
