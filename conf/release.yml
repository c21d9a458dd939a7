# The settings of the bundle's synthesize and GPU jobs. Add what is public about your table:
# `synthlake inspect --write-config` lists its columns.
gates:
  noisy_auc: {min: 0.7}
# unit: customer_id
# max_rows_per_unit: 10
# declare:
#   age: {bounds: [18, 100]}
