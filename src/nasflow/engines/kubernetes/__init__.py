"""Running a search as Kubernetes Jobs."""
