"""Runs DAPPER on a saved Lorenz 96 twin. `benchmarks.filters` calls it in DAPPER's interpreter."""

import json
import sys
import time

import dapper.da_methods as methods
import dapper.mods as modelling
import dapper.tools.progressbar
import numpy as np
from dapper.mods.Lorenz96 import step
from dapper.tools.localization import nd_Id_localization
from dapper.tools.seeding import set_seed

UPDATES = {"enkf": "PertObs", "etkf": "Sqrt", "denkf": "DEnKF"}


class Means:
    """Stands in for DAPPER's statistics, and keeps the analysis means alone."""

    def __init__(self):
        self.means, self.trHK = [], {}

    def assess(self, k, ko=None, faus=None, E=None):
        if faus is None and ko is not None:
            self.means.append(E.mean(axis=0))

    def write(self, *args):
        pass

    new_series = write


def make_filter(method, members, inflation, rotate=False, radius=None):
    if method == "letkf":  # DAPPER's half-width is 1.82 of its radius.
        return methods.LETKF(N=members, infl=inflation, rot=rotate, loc_rad=radius / 1.82)
    return methods.EnKF(UPDATES[method], N=members, infl=inflation, rot=rotate)


def main() -> None:
    dapper.tools.progressbar.disable_progbar = True
    set_seed(1)
    twin, settings = np.load(sys.argv[1]), json.loads(sys.argv[2])
    truth, obs = twin["truth"][1:], twin["obs"][1:]
    size, points = truth.shape[1], np.flatnonzero(np.isfinite(obs[0]))
    network = modelling.partial_Id_Obs(size, points)
    network.update(noise=1, localizer=nd_Id_localization((size,), (1,), points))
    problem = modelling.HiddenMarkovModel(
        {"M": size, "model": step, "noise": 0},
        network,
        modelling.Chronology(0.05, dko=1, Ko=len(obs) - 1, BurnIn=0),
        modelling.GaussRV(mu=twin["truth"][0], C=0.001),  # As published: next to the truth.
    )
    peer = make_filter(**settings)
    peer.stats = Means()
    began = time.process_time()
    type(peer).assimilate.__wrapped__(peer, problem, truth, obs[:, points])
    seconds = time.process_time() - began
    errors = (np.array(peer.stats.means) - truth)[len(truth) // 5 :]
    print(json.dumps({"seconds": seconds, "rmsd": float(np.sqrt(np.mean(errors**2)))}))


if __name__ == "__main__":
    main()
