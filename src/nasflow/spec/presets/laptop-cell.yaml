# A search for a recurrent cell on Python's own documentation, with no download.
name: laptop-cell
data: {source: python-docs}
space: {kind: cell, base: 4, hidden: 64, tied: true}
strategies: [{kind: rl}, {kind: random}]
budget: {children: 12, parallel: 2}
training: {epochs: 2, recurrent_dropout: 0.1, layer_dropout: 0.1}
grid: {lr: [0.01, 0.02], layer_dropout: [0.1, 0.3]}
final: {epochs: 12}
