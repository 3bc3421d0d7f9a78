"""The Kubernetes engine, which runs a search as Jobs."""
