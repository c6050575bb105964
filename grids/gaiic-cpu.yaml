# The best recipe that we found for half an hour on two cores. Like the paper, it reads no
# clinical note. The ensemble's two members train side by side.
name: gaiic-cpu
data:
  format: gaiic
  train: ../data/gaiic/train.csv
  val: ../data/gaiic/val.csv
  test: ../data/gaiic/test.csv
  unlabelled: ../data/gaiic/unlabelled.csv
model: {family: bart, layers: 2, width: 128, heads: 4, dropout: 0}
train:
  denoise_epochs: 1
  epochs: 12
  lr: 3e-3
  weight_decay: 0.3
  optimizer: muon
  masking: 0.2
  source_loss: 0.3
  ensemble: 2
decode:
  - {decoder: gs}
  - {decoder: mbr, draws: 48, length_bonus: [0.01, 0.02], repetition_weight: 0.5}
