# Genetic CNN's CIFAR-10 space with rl, ga and random, sized for two CPU cores.
name: laptop-genetic
data: {source: cifar10, validation: 5000}
space: {kind: genetic, nodes: [3, 4, 5]}
strategies: [{kind: rl}, {kind: ga}, {kind: random}]
budget: {children: 12, parallel: 2}
training: {epochs: 3, limit: 4000}
grid: {lr: [0.015, 0.03], weight_decay: [1.0e-4, 5.0e-4]}
final: {epochs: 20}
