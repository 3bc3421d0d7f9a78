# The LSTM by character on Penn Treebank, with 6.57 million parameters.
name: lstm-char-7m
data: {source: ptb, unit: character}
space: {kind: cell, params: 6570000}
genotype: lstm
training:
  epochs: 80
  batch_size: 128
  unroll: 100
  optimiser: adam
  lr: 2.0e-3
  init_range: 0.05
  recurrent_dropout: 0.1
  layer_dropout: 0.1
final: {epochs: 80}
