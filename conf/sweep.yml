# The grids of the bundle's sweep job.
repeats: 3
grids:
  - {method: marginals, values: &epsilons [0.3, 1, 3, 8]}
  - {method: privbayes, values: *epsilons}
  - {method: dpgan, values: *epsilons}
