"""Measuring and predicting the latency of networks as ONNX files."""
