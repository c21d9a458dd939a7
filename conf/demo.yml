# The job that `make demo` runs, for the table that it leaves. Change a setting and run:
#   synthlake synthesize --config conf/demo.yml
source: out/demo/bank
output: out/demo/synthetic
target: defaulted
epsilon: 1
overwrite: true
budget:
  ledger: out/demo/ledger
