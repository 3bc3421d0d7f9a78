# A short search of Zoph and Le's convolutional space, sized for a CPU and not for accuracy.
name: laptop-macro
data: {source: cifar10, validation: 500, limit: 4000}
space: {kind: macro, depth: 3, grow_by: 1, grow_every: 4, max_depth: 4}
strategies: [{kind: rl}]
budget: {children: 8, parallel: 2}
training: {epochs: 1, limit: 1000, batch_size: 32}
grid: {lr: [0.03, 0.1]}
final: {epochs: 2}
