"""Running networks as ONNX files, and measuring and predicting their latency."""
