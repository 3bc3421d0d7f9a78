# nasflow run examples/pytorch/search.yaml
# nasflow export runs/pytorch model
name: pytorch
space:
  kind: custom
  decisions:
    depth: {low: 1, high: 4}
    width: [32, 64, 128, 256]
    optimiser: [sgd, adam]
    lr: {low: 1e-4, high: 1e-1, log: true}
    momentum: {low: 0.0, high: 0.95, when: {optimiser: sgd}}
  command: [python, train.py, --depth, "{depth}", --width, "{width}", --optimiser, "{optimiser}", --lr, "{lr}",
            --momentum, "{momentum}", --epochs, "{epochs}", --out, "{output}"]
training: {epochs: 9}
metric: {name: val_loss, goal: minimize}
budget: {children: 20}
early_stopping: true
