# Findings to impression on the Open-i chest X-ray reports, fine-tuning a pretrained model.
name: openi-pretrained
data:
  format: openi
  path: ../data/iu-xray/NLMCXR_reports.tgz # leave it out, and the archive is downloaded once
model: {pretrained: distilbert/distilgpt2, max_source_tokens: 230, max_target_tokens: 80}
train:
  beta: [0.0, 0.6]
  epochs: 3
  lr: 2e-4
  batch_size: 16
decode:
  decoder: [dcs, cs, gs, ns, tks]
  rho: [0.01, 0.1]
