# The dissertation does not fully state its model, so its figures are only a guide here.
description: The quasi-geostrophic model on the dissertation's 33 by 33 grid
model: {name: qg, size: 33, dt: 5.0}
observations: {noise_std: 1.0, every: 1, missing: 0.0}
steps: {spin_up: 2000, train: 1000, test: 500}
leads: [1, 5, 10, 25]
origin_every: 10
seed: 0
methods:
  ulm: {method: pointwise}
  ulm-spacetime: {method: spacetime}
  ulm-dynamics: {method: dynamics}
  # The dissertation's EnKF has no inflation, localisation or smoother, and diverges.
  enkf-20: {method: enkf, members: 20, inflation: 1.0, lag: 0}
  enkf-100: {method: enkf, members: 100, inflation: 1.0, lag: 0}
  enkf-tuned: {method: letkf, members: 20}
  persistence: {method: persistence}
