# UCI Bank Marketing (Moro, Cortez and Rita), as in the bank study:
#   synthlake synthesize --config conf/bank.yml --source $SYNTHLAKE_DATA/bank-full.csv.gz
output: out/bank
target: y
method: marginals
epsilon: 1
delta: 1e-5
gates:
  noisy_auc: {min: 0.85}
