import onnx
from onnx import TensorProto, helper, numpy_helper


def write_constant_graph(path, input_shape, outputs, metadata=None):
    """Write an ONNX file that checks the shape of its input `x`, and returns the float32 arrays `outputs` by name."""
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values.astype("float32")))
        for name, values in outputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "constant",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, values.shape) for name, values in outputs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path
