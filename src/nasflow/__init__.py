"""Neural architecture search, on a laptop or as a Kubeflow pipeline."""
