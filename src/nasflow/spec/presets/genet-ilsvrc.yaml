# GeNet #1 between VGG's first two stages and its dense layers, for large images.
# The paper uses ILSVRC2012. Set data.source to your images.
name: genet-ilsvrc
data: {source: ./images, size: 224}
space:
  kind: genetic
  stem: [[64, 64], [128, 128]]
  widths: [256, 512, 512]
  first_kernel: 3
  pool: 2
  dense: 4096
  dense_layers: 2
  dropout: 0.5
genotype: genet-1
training: {epochs: 74, batch_size: 256, lr: 1.0e-2, decay_epoch: [30, 50, 65], upsample: 1.14, flip: true}
final: {epochs: 74}
