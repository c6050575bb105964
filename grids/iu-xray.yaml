# Reports from images alone, on R2Gen's split. The weight 0 shows what wording alone can reach.
# Ranking by findings marks the system that also names disease.
name: iu-xray
data: {format: r2gen, path: ../data/iu-xray}
model:
  family: retrieval
  backbone: facebook/dinov2-small
  findings_weight: [0, 1]
score: {preset: r2gen, metric: findings_macro_f1}
