"""Union-find in an ONNX graph.

A trace cannot record a data-dependent iteration count. It records one custom node, which `inline_union_find` replaces
with standard ONNX loops.
"""

from typing import Any

import onnx
import onnx.inliner
import onnx.parser
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

_DOMAIN = "scanmend"

# Each iteration attaches the higher root of every unmerged pair to a lower one, and then compresses all paths.
_FUNCTION_BODY = """
FindRoots (nodes, first, second) => (roots) {
    zero = Constant <value_int = 0> ()
    pair_count = Size (first)
    has_pairs = Greater (pair_count, zero)
    roots, last_first, last_second = Loop ("", has_pairs, nodes, first, second) <
        body = merge_pairs (int64 iteration, bool is_merging, int64[?] parents, int64[?] left, int64[?] right)
            => (bool has_unmerged, int64[?] compressed, int64[?] next_left, int64[?] next_right) {
            higher = Max (left, right)
            lower = Min (left, right)
            merged = ScatterElements <reduction = "min"> (parents, higher, lower)
            compressed = Loop ("", is_merging, merged) <
                body = halve_paths (int64 step, bool is_halving, int64[?] before)
                    => (bool has_changed, int64[?] after) {
                    after = Gather (before, before)
                    change = Sub (before, after)
                    max_change = ReduceMax <keepdims = 0> (change)
                    has_changed = Greater (max_change, zero)
                }
            >
            left_roots = Gather (compressed, left)
            right_roots = Gather (compressed, right)
            is_merged = Equal (left_roots, right_roots)
            is_unmerged = Not (is_merged)
            next_left = Compress <axis = 0> (left_roots, is_unmerged)
            next_right = Compress <axis = 0> (right_roots, is_unmerged)
            unmerged_count = Size (next_left)
            has_unmerged = Greater (unmerged_count, zero)
        }
    >
}
"""


class _FindRoots(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, nodes: Tensor, first: Tensor, second: Tensor) -> Tensor:
        edges = coo_array((torch.ones_like(first).numpy(), (first.numpy(), second.numpy())), (len(nodes), len(nodes)))
        labels = torch.from_numpy(connected_components(edges, directed=False)[1]).long()
        return nodes.scatter_reduce(0, labels, nodes, "amin", include_self=False)[labels]

    @staticmethod
    def symbolic(graph: Any, nodes: Any, first: Any, second: Any) -> Any:
        return graph.op(f"{_DOMAIN}::FindRoots", nodes, first, second).setType(nodes.type())


def find_roots(nodes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Merge each node in `first` with its partner in `second`, and return the lowest node of each node's set.

    `nodes` counts up from 0.
    """
    return _FindRoots.apply(nodes, first, second)


def inline_union_find(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the traced `model` with standard operators in place of its `find_roots` nodes."""
    opset_version = next(opset.version for opset in model.opset_import if not opset.domain)
    header = f'<domain: "{_DOMAIN}", opset_import: ["" : {opset_version}]>'
    model.functions.append(onnx.parser.parse_function(header + _FUNCTION_BODY))
    inlined = onnx.inliner.inline_local_functions(model)
    del inlined.opset_import[:]
    inlined.opset_import.append(onnx.helper.make_opsetid("", opset_version))
    return inlined
