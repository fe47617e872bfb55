"""The fast path for inference: a Caffe net lowered to ONNX and run on OpenVINO."""
