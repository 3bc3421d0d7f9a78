apiVersion: v2
name: nasflow
description: Neural architecture search on Kubernetes, with or without Kubeflow Pipelines
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
