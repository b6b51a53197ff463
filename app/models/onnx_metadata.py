"""The metadata keys of exported ONNX files."""

CARD_KEY = "scanmend.card"
"""The model card, or the interface card of a standalone graph, as JSON."""
EXTERNAL_WEIGHTS_KEY = "scanmend.rest"
"""The weights of `OnnxSubgraph.external_modules`, as Base64-encoded safetensors."""
