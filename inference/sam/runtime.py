"""Execute a `Graph` with ONNX Runtime on the CPU."""

from collections.abc import Callable

import numpy as np

from scanmend.inference.sam.graph import Graph

type GraphFunction = Callable[..., list[np.ndarray]]
"""Maps a graph's positional inputs to its outputs."""
type GraphCompiler = Callable[[Graph], GraphFunction]

_OPSET_VERSIONS = {"": 20, "com.microsoft": 1}
_DOMAINS_BY_OPERATOR = {"MultiHeadAttention": "com.microsoft"}
_IR_VERSION = 9
_MAX_INLINE_SIZE = 1024
"""Larger constants are passed by reference, and not serialised. Shape inference reads only small ones."""
_LOG_ERRORS_ONLY = 3


def compile_with_onnx_runtime(graph: Graph, thread_count: int) -> GraphFunction:
    """Return a thread-safe function that runs `graph` on `thread_count` threads."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_cpu_mem_arena = False  # The arena would retain the encoder's peak memory.
    options.enable_mem_pattern = False
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.add_session_config_entry("session.force_spinning_stop", "1")
    external_values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(array)
        for name, array in graph.constants.items()
        if array.size > _MAX_INLINE_SIZE
    }
    options.add_external_initializers(list(external_values), list(external_values.values()))
    session = onnxruntime.InferenceSession(_serialise_graph(graph), options, ["CPUExecutionProvider"])
    # The reference to `graph` keeps the memory of the external values allocated.
    return lambda *inputs: session.run(None, dict(zip(graph.input_names, inputs, strict=True)))


def _serialise_graph(graph: Graph) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node(operator, inputs, [output], domain=_DOMAINS_BY_OPERATOR.get(operator, ""), **attributes)
        for operator, inputs, output, attributes in graph.nodes
    ]
    initializers = [
        numpy_helper.from_array(array, name)
        if array.size <= _MAX_INLINE_SIZE
        else TensorProto(
            name=name,
            data_type=TensorProto.FLOAT,
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": name}],
        )
        for name, array in graph.constants.items()
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (graph.input_names, graph.output_names)
    )
    model = helper.make_model(
        helper.make_graph(nodes, "sam", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSET_VERSIONS.items()],
        ir_version=_IR_VERSION,
    )
    return model.SerializeToString()
