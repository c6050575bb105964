# iu-xray.yaml, with each study's indication and comparison. Read it beside the text-only
# baseline: that text raises BLEU without finding much.
name: iu-xray-context
data: {format: r2gen, path: ../data/iu-xray, source: [indication, comparison]}
model:
  family: retrieval
  backbone: facebook/dinov2-small
  findings_weight: [0, 1]
score: {preset: r2gen, metric: findings_macro_f1}
