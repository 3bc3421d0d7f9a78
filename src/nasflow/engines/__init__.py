"""The engines that run a search: this machine, Kubernetes Jobs and Kubeflow Pipelines.

Every engine calls the same controller step and the same evaluators.
"""
