"""Models from Keras and ONNX, and to ONNX."""
