# The four models of remrg-xr.yaml, made small enough for two cores. Each is decoded as in the
# paper, and also with a least length, since these models stop early.
name: remrg-xr-cpu
data:
  format: r2gen
  path: ../data/iu-xray/annotation.json
  images: ../data/iu-xray/images
model:
  family: [xlinear, topdown]
  backbone: microsoft/resnet-50
  max_target_tokens: 114
  width: 128
  layers: 2
  heads: 4
  dropout: 0.3
train:
  epochs: 14
  lr: 3e-3
  batch_size: 32
  scst_epochs: [0, 1]
  scst_penalty: [0, 2]
  scst_lr: 1e-4
  scst_batch_size: 16
exclude:
  - {family: topdown, scst_epochs: 1}
decode:
  - {decoder: beam, beam_size: 2}
  - {decoder: beam, beam_size: [2, 5], trigram_penalty: 2, min_new_tokens: [28, 33]}
score: {preset: r2gen, metric: bleu_4}
