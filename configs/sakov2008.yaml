# Published errors of the filtered state: enkf 0.22, etkf and denkf 0.18, letkf 0.22.
description: The standard Lorenz 96 benchmark of Sakov and Oke (2008), observed every 0.05
model: {name: lorenz96, size: 40, forcing: 8.0, dt: 0.05}
observations: {noise_std: 1.0, every: 1, missing: 0.0}
steps: {spin_up: 2000, train: 2000, test: 2000}
leads: [1, 2, 5, 10]
origin_every: 5
seed: 0
methods:
  ulm: {method: pointwise}
  ulm-dynamics: {method: dynamics}
  enkf: {method: enkf, members: 40, inflation: 1.06}
  etkf: {method: etkf, members: 40, inflation: 1.02, rotate: true}
  denkf: {method: denkf, members: 40, inflation: 1.01}
  letkf: {method: letkf, members: 7, inflation: 1.04, radius: 7.28, rotate: true}
  enkf-tuned: {method: etkf, members: 40}
  persistence: {method: persistence}
