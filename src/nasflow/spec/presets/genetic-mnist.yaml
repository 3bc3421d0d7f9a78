# Genetic CNN's search on MNIST.
name: genetic-mnist
data: {source: mnist, validation: 10000}
space: {kind: genetic, nodes: [3, 5], widths: [20, 50], first_padded: false, pool: 2, dense: 500, dropout: 0.5}
strategies: [{kind: ga, population: 20, elite: 0, mutation: 0.8, flip: 0.1, crossover: 0.2, swap: 0.3}]
budget: {children: 1020, parallel: 10}  # generations 0 to 50
training: {epochs: 25, optimiser: adam, lr: 1.0e-3, decay_epoch: [20, 24], weight_decay: 0, shift: 0}
final: {epochs: 25}
