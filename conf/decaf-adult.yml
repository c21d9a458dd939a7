# UCI Adult (Becker and Kohavi), with demographic parity by sex:
#   synthlake synthesize --config conf/decaf-adult.yml --source $SYNTHLAKE_DATA/adult.data.gz
# The graph is an example. It takes education and capital to be independent of sex, so income may
# still follow them.
output: out/fair-adult
method: decaf
target: income
protected: sex
csv:
  names: [age, workclass, fnlwgt, education, education-num, marital-status, occupation, relationship,
    race, sex, capital-gain, capital-loss, hours-per-week, native-country, income]
options:
  protected: sex
  fairness: parity
  graph:
    native-country: [race]
    education: [age, race, native-country]
    education-num: [education]
    capital-gain: [age, education]
    capital-loss: [age, education, capital-gain]
    marital-status: [age, sex, race, native-country, education]
    relationship: [age, sex, marital-status]
    occupation: [age, sex, race, education, marital-status]
    workclass: [age, sex, education, occupation]
    hours-per-week: [age, sex, education, marital-status, occupation, workclass]
    income: [age, sex, race, native-country, education, capital-gain, capital-loss, marital-status,
      relationship, occupation, workclass, hours-per-week]
