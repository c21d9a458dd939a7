# The experiment of Schumann et al. 2019 on UCI Adult (Becker and Kohavi), in both directions:
#   synthlake fairness --config conf/fairness-adult.yml --source $SYNTHLAKE_DATA/adult.data.gz
target: income
protected: sex
transfer_to: race
against_rest: {race: White}
csv:
  names: [age, workclass, fnlwgt, education, education-num, marital-status, occupation, relationship,
    race, sex, capital-gain, capital-loss, hours-per-week, native-country, income]
steps: 400
study:
  weights: [0.3, 1, 3]
  target_rows: [50, 100, 500, 1000]
  source_rows: 1000
  repeats: 10
