# Table 1 of Xu, Qi, Xu and Lukasiewicz (2020) on IU X-Ray, at the paper's size. It needs a GPU;
# remrg-xr-cpu.yaml is a smaller one. The paper has a split of its own, and this is R2Gen's.
#
#   Top-Down   family topdown
#   MRG-X      family xlinear
#   ReMRG-X    and SCST, with no penalty
#   ReMRG-XR   and SCST, with the trigram penalty on its baseline
name: remrg-xr
data:
  format: r2gen
  path: ../data/iu-xray/annotation.json
  images: ../data/iu-xray/images
model:
  family: [topdown, xlinear] # width 1024 on ResNet-101, for 60 epochs
  max_target_tokens: 114
train:
  scst_epochs: [0, 60]
  scst_penalty: [0, 2]
exclude:
  - {family: topdown, scst_epochs: 60}
decode: {decoder: beam, beam_size: 2}
score: {preset: r2gen, metric: cider}
