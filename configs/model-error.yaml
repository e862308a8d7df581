description: A two-scale Lorenz 96 truth, and filters that know only the one-scale equations
model: {name: lorenz96-two-scale, size: 36, fast: 10, forcing: 10.0, dt: 0.05}
methods_model: {name: lorenz96, size: 36, forcing: 10.0, dt: 0.05}
observations: {noise_std: 1.0, every: 1, missing: 0.0}
steps: {spin_up: 500, train: 2000, test: 1000}
leads: [1, 2, 5, 10]
origin_every: 5
seed: 0
methods:
  ulm: {method: pointwise}
  ulm-dynamics: {method: dynamics}
  enkf-tuned: {method: etkf, members: 40}
  # These two are tuned by hand against the truth, which flatters them. The lower forcing
  # stands in for the mean drag of the fast variables.
  etkf-model-error: {method: etkf, members: 100, inflation: 1.0, model_error: 0.3}
  etkf-less-forcing:
    method: etkf
    members: 100
    inflation: 1.0
    model_error: 0.22
    model: {name: lorenz96, size: 36, forcing: 9.0, dt: 0.05}
  persistence: {method: persistence}
