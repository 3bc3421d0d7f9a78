"""Running a search as a Kubeflow pipeline: its steps, its size, and the API of KFP."""
