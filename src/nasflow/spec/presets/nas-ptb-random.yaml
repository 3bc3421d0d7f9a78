# Their second control experiment: the cell search beside random search.
# `status` gives each one's mean of the top 1, 5 and 15 cells.
name: nas-ptb-random
data: {source: ptb}
space: {kind: cell, base: 8, params: 20000000, reward_scale: 80}
strategies:
  - {kind: rl, lr: 5.0e-4, replicas: 400, batch: 1, accumulate: 10, reward: score, entropy: 0}
  - {kind: random}
budget: {children: 15000, parallel: 400, mode: async}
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
  layer_dropout: 0.35
grid:
  lr: [0.5, 1.0]
  init_range: [0.025, 0.05, 0.1]
  recurrent_dropout: [0.1, 0.25]
  layer_dropout: [0.35, 0.5]
  decay_epoch: [6, 14]
final: {epochs: 70}
