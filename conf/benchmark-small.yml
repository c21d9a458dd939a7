# The paper's large tables and its ablations, cut to what two cores finish in minutes:
#   synthlake benchmark --config conf/benchmark-small.yml
datasets: [adult, census, credit, covertype, intrusion, mnist12, mnist28, news]
max_rows: 3000
options:
  ctgan: {steps: 400, batch: 200}
  ctgan:paper: {steps: 300, batch: 200}
  tvae: {steps: 400}
  autoregressive: {steps: 200, hidden: 48}
  medgan: {steps: 300}
  veegan: {steps: 300}
  tablegan: {steps: 300}
