"""The artefact model as one self-contained ONNX graph, from depth to mask.

Training and prediction use the compiled kernels, whose data-dependent loops ONNX cannot express. This package restates
them as tensor operations, for export only. A test keeps the two equal.
"""
