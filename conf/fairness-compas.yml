# The same experiment on ProPublica's COMPAS table (Angwin, Larson, Mattu and Kirchner):
#   synthlake fairness --config conf/fairness-compas.yml --source $SYNTHLAKE_DATA/compas-two-years.csv.gz
target: two_year_recid
protected: sex
transfer_to: race
against_rest: {race: Caucasian}
# The other columns tell the outcome, or are the COMPAS scores themselves.
columns: [age, juv_fel_count, juv_misd_count, juv_other_count, priors_count, c_charge_degree]
filter: days_b_screening_arrest BETWEEN -30 AND 30
study:
  weights: [0.3, 1, 3]
  target_rows: [50, 100, 500, 1000]
  source_rows: 1000
  repeats: 10
