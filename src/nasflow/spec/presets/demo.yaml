# The papers' two strategies and random search on scikit-learn's digits, with no download.
name: demo
data: {source: digits}
space: {kind: genetic}
strategies: [{kind: rl}, {kind: ga}, {kind: random}]
budget: {children: 20, parallel: 2}
training: {epochs: 3, batch_size: 64}
grid: {lr: [0.03, 0.06], weight_decay: [1.0e-4, 5.0e-4]}
final: {epochs: 30}
seed: 0
