description: Lorenz 96 as in the dissertation, observed every 0.01
model: {name: lorenz96, size: 40, forcing: 8.0, dt: 0.01}
observations: {noise_std: 1.0, every: 1, missing: 0.0}
steps: {spin_up: 2000, train: 2000, test: 1000}
leads: [1, 5, 10, 25]
origin_every: 10
seed: 0
methods:
  ulm: {method: pointwise}
  ulm-spacetime: {method: spacetime}
  ulm-dynamics: {method: dynamics}
  # The dissertation's EnKF has no inflation or localisation, and often diverges.
  enkf-20: {method: enkf, members: 20, inflation: 1.0}
  enkf-100: {method: enkf, members: 100, inflation: 1.0}
  enkf-tuned: {method: etkf, members: 40}
  persistence: {method: persistence}
