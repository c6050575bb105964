# Findings to impression on the Open-i chest X-ray reports. The split keeps equal findings
# together, so no test findings occur in training.
name: openi
data:
  format: openi
  path: ../data/iu-xray/NLMCXR_reports.tgz # leave it out, and the archive is downloaded once
model:
  family: bart
  layers: 2
  width: 128
  heads: 4
  dropout: 0
  vocab_size: 2000
  max_source_tokens: 230
  max_target_tokens: 80
train:
  denoise_epochs: [0, 5]
  epochs: 20
  lr: 3e-3
  weight_decay: 0.5
  optimizer: muon
  masking: 0.2
  source_loss: 0.3
  ensemble: 2
decode:
  - {decoder: [gs, mbr]}
  - {decoder: beam, beam_size: 4}
