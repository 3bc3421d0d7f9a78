# Genetic CNN's search on CIFAR-10.
name: genetic-cifar10
data: {source: cifar10, validation: 10000}
space: {kind: genetic, nodes: [3, 4, 5], widths: [8, 16, 32], pool: 3, dense: 128, dropout: 0.5}
strategies: [{kind: ga, population: 20, elite: 0, mutation: 0.8, flip: 0.05, crossover: 0.2, swap: 0.2}]
budget: {children: 1020, parallel: 10}  # generations 0 to 50
training: {epochs: 240, lr: 1.0e-2, decay_epoch: [120, 180, 220], flip: false, shift: 0}
final: {epochs: 240}
