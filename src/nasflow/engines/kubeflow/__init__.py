"""The Kubeflow engine, which runs a search as a pipeline: its steps, its size limits and a KFP client."""
