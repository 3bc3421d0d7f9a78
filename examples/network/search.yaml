# nasflow run examples/network/search.yaml
# nasflow export runs/network model
name: network
data: {source: digits}
space:
  kind: custom
  model: my_nets:build
  decisions:
    width: [8, 16, 32]
    blocks: {low: 1, high: 4}
    activation: [relu, gelu]
    head: [pooled, flat]
    dropout: {low: 0.0, high: 0.5, when: {head: flat}}
    training.lr: {low: 1e-3, high: 1e-1, log: true}
limits: {params: 30000}
budget: {children: 16}
early_stopping: true
