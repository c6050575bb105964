# Findings to impression on the Open-i chest X-ray reports. The split keeps equal findings
# together, so no test findings occur in training. The models differ so that their consensus gains.
name: openi
data:
  format: openi
  path: ../data/iu-xray/NLMCXR_reports.tgz # leave it out, and the archive is downloaded once
model:
  - {family: bart, shots: [0, 1], layers: 2, width: 128, heads: 4, dropout: 0, vocab_size: 2000}
  - {family: retrieval, findings_weight: 0}
train:
  - &recipe
    epochs: 12
    lr: 3e-3
    weight_decay: 0.5
    optimizer: muon
    masking: 0.2
    source_loss: 0.3
    seed: [0, 1] # more voters for the consensus
  - {<<: *recipe, denoise_epochs: 5, epochs: 20}
# An example doubles a prompt's length, so that model gets half the epochs.
exclude: [{shots: 0, epochs: 12}, {shots: 1, epochs: 20}]
decode:
  - {decoder: [gs, mbr]}
  - {decoder: beam, beam_size: 4}
  - {decoder: consensus, utility: [cider, rouge_l]}
score: {preset: rouge-score, metric: rouge_l}
