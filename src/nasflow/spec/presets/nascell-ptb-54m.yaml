# NASCell by word on Penn Treebank, with 54 million parameters and tied embeddings.
name: nascell-ptb-54m
data: {source: ptb}
space: {kind: cell, params: 54000000, tied: true}
genotype: nascell
training:
  epochs: 35
  batch_size: 20
  unroll: 35
  optimiser: sgd
  lr: 1.0
  clip: 5
  init_range: 0.05
  decay_epoch: 6
  decay_every: 1
  decay: 0.833
  embedding_dropout: 0.1
  recurrent_dropout: 0.2
  layer_dropout: 0.5
grid:
  lr: [0.5, 1.0]
  init_range: [0.025, 0.05, 0.1]
  recurrent_dropout: [0.1, 0.25]
  layer_dropout: [0.5, 0.65]
  decay_epoch: [6, 14]
final: {epochs: 70}
