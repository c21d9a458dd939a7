# The bank study again, with every method, five values and three repeats of each:
#   synthlake sweep --config conf/bank-sweep.yml --source $SYNTHLAKE_DATA/bank-full.csv.gz
output: out/bank-sweep
report: out/bank-sweep.html
target: y
delta: 1e-5
repeats: 3
grids:
  - {method: marginals, values: &epsilons [0.1, 0.3, 1, 3, 8]}
  - {method: privbayes, values: *epsilons}
  - {method: dpgan, values: *epsilons}
  - {method: pategan, values: *epsilons}
  - {method: adsgan, vary: lambda, values: [0, 0.03, 0.1, 0.3, 1]}
  # These have no privacy setting. Longer training brings them closer to the rows.
  - {method: autoregressive, vary: steps, values: &steps [100, 200, 400, 800, 1600]}
  - {method: tvae, vary: steps, values: *steps}
  - {method: ctgan, vary: steps, values: *steps}
