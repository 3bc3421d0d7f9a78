# nasflow run examples/sklearn/search.yaml
# The search ends with up to four winners, from the most accurate to the one with the fewest support vectors.
name: sklearn
space:
  kind: custom
  decisions:
    C: {low: 0.01, high: 1000.0, log: true}
    kernel: [rbf, poly, linear]
    gamma: {low: 1e-3, high: 1.0, log: true, when: {kernel: [rbf, poly]}}
    degree: {low: 2, high: 5, when: {kernel: poly}}
  command: [python, train.py, "{choices}"]
metric: {name: accuracy, goal: maximize}
objectives: [accuracy, support_vectors]
budget: {children: 24}
