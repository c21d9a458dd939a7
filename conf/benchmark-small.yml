# The paper's large tables and its ablations, cut to what two cores finish in minutes:
#   synthlake benchmark --config conf/benchmark-small.yml
datasets: [adult, census, credit, covertype, intrusion, mnist12, mnist28, news]
max_rows: 5000
options:
  ctgan: {steps: 600, batch: 256}
  ctgan:paper: {steps: 400, batch: 250}
  tvae: {steps: 600}
  autoregressive: {steps: 300, hidden: 64}
