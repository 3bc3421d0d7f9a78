# Zoph and Le's first CIFAR-10 search: no strides and no pooling.
name: nas-cifar10-v1
data: {source: cifar10, validation: 5000}
space: {kind: macro, depth: 6, grow_by: 2, grow_every: 1600, max_depth: 20}
strategies: [{kind: rl, lr: 6.0e-4, replicas: 100, batch: 8, reward: cubed, entropy: 0}]
budget: {children: 12800, parallel: 800, mode: async}
training:
  epochs: 50
  best_of_last: 5
  batch_size: 128
  lr: 0.1
  momentum: 0.9
  weight_decay: 1.0e-4
  decay_epoch: 40
  whiten: true
  upsample: 1.25
  flip: true
grid: {lr: [0.05, 0.1], weight_decay: [1.0e-4, 5.0e-4], bn_epsilon: [1.0e-5, 1.0e-3], decay_epoch: [25, 40]}
final: {epochs: 300}
