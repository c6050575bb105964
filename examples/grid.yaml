# Run it from this folder:
#   drgctl sweep --plugin decoder.py --plugin loss.py --plugin metric.py --plugin model.py
name: examples

data: {format: synthetic, limit: {train: 1000, val: 100, test: 200}}

model: {family: llama, layers: 1, width: 64, heads: 2, expansion: 2}

train:
  epochs: 5
  lr: 1e-2
  confidence_loss: [0, 0.5]
  ceiling: 0.8 # applies only where confidence_loss is above 0

decode:
  decoder: [gs, fresh, grounded]
  penalty: [1, 3] # applies to fresh alone

score: {metrics: [sides], metric: sides, meteor: false}
