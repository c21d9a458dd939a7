# CTGAN with the settings of Xu et al. 2019. The defaults are faster and score better.
#   synthlake synthesize --config conf/ctgan-paper.yml --source T --output U
method: ctgan
options:
  encoding: modes
  condition: log_frequency
  loss: wasserstein
  penalty: 10
  pack: 10
  batch: 500
  epochs: 300
  hidden: 256
  rate: 2e-4
  critic_rate: 2e-4
