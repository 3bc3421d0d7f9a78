"""Access to Kubernetes: its API, the installed chart, and port-forwarding to Services from outside the cluster."""

CONTEXT_VARIABLE = "NASFLOW_KUBE_CONTEXT"  # This environment variable names the kubeconfig context to use.
