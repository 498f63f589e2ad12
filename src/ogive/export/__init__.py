"""Predictions as files, and the model itself as SQL or ONNX, for other programs to read."""
