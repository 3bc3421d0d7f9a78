"""Talking to Kubernetes: its API, the installed chart, and a way to its Services from outside."""

CONTEXT_VARIABLE = "NASFLOW_KUBE_CONTEXT"
