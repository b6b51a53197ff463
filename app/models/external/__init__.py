"""External models: directories of predictions, ONNX files and Python classes."""
