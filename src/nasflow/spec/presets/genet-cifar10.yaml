# GeNet #1, widened, on CIFAR-10.
name: genet-cifar10
data: {source: cifar10}
space: {kind: genetic, widths: [64, 128, 256], pool: 3, dense: 1024, dropout: 0.5}
genotype: genet-1
training: {epochs: 240, lr: 1.0e-2, decay_epoch: [120, 180, 220]}
final: {epochs: 240}
