"""A k-d tree over unorganized points, for nearest neighbours and connected components.

Unlike SciPy's tree it stays in float32, at about 20 bytes a point, and it exposes its leaves: compact groups
of points that a caller can process without any search.
"""

from typing import NamedTuple

import numpy as np

from scanmend.inference.geometry.kernels import compiled, find_root, merge_sets

_MAX_LEAF_SIZE = 40
_SPLIT_SAMPLE_SIZE = 32
_MAX_SPATIAL_DEPTH = 64
"""Deeper nodes are halved in storage order, which bounds the depth for any distribution of points."""
_STACK_SIZE = 128
_NO_DISTANCE = 1e37
"""The squared distance to a missing neighbour. The kernels are compiled on the assumption that values are finite."""
_START, _STOP, _CHILD = range(3)


class KdTree(NamedTuple):
    """The valid points of a cloud in tree order. Create one with `build_kd_tree`. Queries may run concurrently."""

    records: np.ndarray
    """M x 4 float32: x, y, z, and the bits of the point's int32 index in the cloud."""
    nodes: np.ndarray
    """K x 3 int32: the start and stop of a node in `records`, and its first of two adjacent children, or 0."""
    boxes: np.ndarray
    """K x 6 float32: the minimum and maximum x, y and z of each node."""
    point_count: int
    """The number of points in the cloud, including invalid ones."""

    @property
    def indices(self) -> np.ndarray:
        """The index in the cloud of each of `records`."""
        return self.records.view(np.int32)[:, 3]

    @property
    def leaf_ranges(self) -> np.ndarray:
        """The L x 2 start and stop in `records` of each leaf."""
        return np.ascontiguousarray(self.nodes[self.nodes[:, _CHILD] == 0, :_CHILD])

    def find_nearest(self, points: np.ndarray, neighbour_count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices of the nearest neighbours of the Q x 3 `points`, nearest first.

        Both are Q x `neighbour_count`. A missing neighbour has an infinite distance and the index -1. A point of the
        cloud is its own nearest neighbour. The search is fastest if consecutive `points` are close to each other.
        """
        distances = np.full((len(points), neighbour_count), _NO_DISTANCE, np.float32)
        indices = np.full(distances.shape, -1, np.int32)
        _search_nearest(
            self.records, self.nodes, self.boxes, np.array(points, np.float32, order="C"), distances, indices
        )
        np.sqrt(distances, out=distances)
        distances[indices < 0] = np.inf
        return distances, indices

    def label_components(self, radius: float, mask: np.ndarray | None = None) -> np.ndarray:
        """Return an int32 id for each point of the cloud, which is equal for points joined by steps up to `radius`.

        Ids are not consecutive. They are -1 for invalid points, and for those outside the boolean `mask`.
        """
        is_selected = np.ones(len(self.records), bool) if mask is None else mask[self.indices]
        component_ids = np.full(self.point_count, -1, np.int32)
        _merge_neighbours(self.records, self.nodes, self.boxes, is_selected, float(radius) ** 2, component_ids)
        return component_ids

    def compute_component_sizes(self, radius: float) -> np.ndarray:
        """Return the int32 size of each point's component in `label_components`, or 0 for an invalid point."""
        component_ids = self.label_components(radius)
        sizes = np.zeros(len(self.records) + 1, np.int32)
        np.add.at(sizes, component_ids, np.int32(1))
        sizes[-1] = 0
        return sizes[component_ids]

    def select_component(self, seed: int, radius: float, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the indices of the points in the same component of `label_components` as the point `seed`."""
        component_ids = self.label_components(radius, mask)
        return np.flatnonzero(component_ids == component_ids[seed]) if component_ids[seed] >= 0 else np.zeros(0, int)


def build_kd_tree(points: np.ndarray, valid: np.ndarray) -> KdTree:
    """Build the tree of those of the N x 3 float32 `points` at which the boolean `valid` is true."""
    records = np.empty((np.count_nonzero(valid), 4), np.float32)
    nodes = _partition_points(np.ascontiguousarray(points, np.float32), valid, records)
    boxes = np.empty((len(nodes), 6), np.float32)
    _compute_boxes(records, nodes, boxes)
    return KdTree(records, nodes, boxes, len(points))


@compiled
def _partition_points(points: np.ndarray, valid: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Fill `records` in tree order, and return the nodes. A node is split at the mean of its widest axis."""
    record_bits, record_halves = records.view(np.int32), records.view(np.uint64)
    record_count = 0
    for index in range(len(points)):
        if valid[index]:
            for axis in range(3):
                records[record_count, axis] = points[index, axis]
            record_bits[record_count, 3] = index
            record_count += 1
    nodes = np.zeros((record_count // 8 + 2, 3), np.int32)
    nodes[0, _STOP], node_count = record_count, 1
    stack, stack_size = np.zeros((_STACK_SIZE, 2), np.int64), 1
    means, variances = np.zeros(3), np.zeros(3)
    while stack_size:
        stack_size -= 1
        node, depth = stack[stack_size, 0], stack[stack_size, 1]
        start, stop = np.int64(nodes[node, _START]), np.int64(nodes[node, _STOP])
        if stop - start <= _MAX_LEAF_SIZE:
            continue
        for axis in range(3):
            means[axis], variances[axis] = _estimate_moments(records, int(start), int(stop), axis)
        split_axis = 0 if variances[0] >= max(variances[1], variances[2]) else 1 + (variances[2] > variances[1])
        pivot = means[split_axis]
        middle = start
        for position in range(start, stop):  # Lomuto's partition, without a branch to mispredict
            is_below = records[position, split_axis] < pivot
            for half in range(2):
                moved = record_halves[position, half]
                record_halves[position, half] = record_halves[middle, half]
                record_halves[middle, half] = moved
            middle += is_below
        if not start < middle < stop or depth >= _MAX_SPATIAL_DEPTH:
            middle = (start + stop) // 2
        if node_count + 2 > len(nodes):
            nodes = np.concatenate((nodes, np.zeros_like(nodes)))
        nodes[node, _CHILD] = node_count
        for child_start, child_stop in ((start, middle), (middle, stop)):
            nodes[node_count, _START], nodes[node_count, _STOP] = child_start, child_stop
            stack[stack_size, 0], stack[stack_size, 1] = node_count, depth + 1
            node_count += 1
            stack_size += 1
    return nodes[:node_count]


@compiled
def _estimate_moments(records: np.ndarray, start: int, stop: int, axis: int) -> tuple[float, float]:
    """Return the mean and variance of a sample of `records[start:stop]` along `axis`."""
    total, squared_total = 0.0, 0.0
    for sample in range(_SPLIT_SAMPLE_SIZE):
        offset = records[start + sample * (stop - start) // _SPLIT_SAMPLE_SIZE, axis] - records[start, axis]
        total += offset
        squared_total += offset * offset
    mean_offset = total / _SPLIT_SAMPLE_SIZE
    return records[start, axis] + mean_offset, squared_total / _SPLIT_SAMPLE_SIZE - mean_offset * mean_offset


@compiled
def _compute_boxes(records: np.ndarray, nodes: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, _CHILD]
        for axis in range(3):
            if child:
                lower = min(boxes[child, axis], boxes[child + 1, axis])
                upper = max(boxes[child, 3 + axis], boxes[child + 1, 3 + axis])
            else:
                lower, upper = np.float32(1e18), np.float32(-1e18)
                for position in range(nodes[node, _START], nodes[node, _STOP]):
                    lower, upper = min(lower, records[position, axis]), max(upper, records[position, axis])
            boxes[node, axis], boxes[node, 3 + axis] = lower, upper


@compiled
def compute_squared_distance(first: np.ndarray, first_row: int, second: np.ndarray, second_row: int) -> float:
    """Return the squared distance between a row of the points `first` and a row of the points `second`."""
    x = first[first_row, 0] - second[second_row, 0]
    y = first[first_row, 1] - second[second_row, 1]
    z = first[first_row, 2] - second[second_row, 2]
    return x * x + y * y + z * z


@compiled
def _compute_squared_gap(boxes: np.ndarray, node: int, bounds: np.ndarray, row: int, upper_column: int) -> np.float32:
    """Return the squared distance from the box of `node` to `bounds[row]`: a point, or with `upper_column` 3 a box."""
    total = np.float32(0)
    for axis in range(3):
        gap = max(boxes[node, axis] - bounds[row, upper_column + axis], bounds[row, axis] - boxes[node, 3 + axis])
        total += max(gap, np.float32(0)) * gap
    return total


@compiled
def _insert_sorted(keys: np.ndarray, values: np.ndarray, row: int, free_column: int, key: float, value: int) -> None:
    """Insert `key` and `value` into their `row`, which is sorted by key before `free_column`."""
    column = free_column
    while column and keys[row, column - 1] > key:
        keys[row, column], values[row, column] = keys[row, column - 1], values[row, column - 1]
        column -= 1
    keys[row, column], values[row, column] = key, value


@compiled
def _search_nearest(
    records: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    queries: np.ndarray,
    squared_distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    record_bits, last = records.view(np.int32), indices.shape[1] - 1
    stack, stack_gaps = np.empty(_STACK_SIZE, np.int32), np.empty(_STACK_SIZE, np.float32)
    for query in range(len(queries)):
        stack[0], stack_gaps[0] = 0, 0
        stack_size, match_count = np.intp(1), np.intp(0)
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if stack_gaps[stack_size] >= squared_distances[query, last]:
                continue
            child = nodes[node, _CHILD]
            if child:
                first_gap = _compute_squared_gap(boxes, child, queries, query, 0)
                second_gap = _compute_squared_gap(boxes, child + 1, queries, query, 0)
                stack[stack_size], stack[stack_size + 1] = (
                    child + (first_gap < second_gap),
                    child + (first_gap >= second_gap),
                )
                stack_gaps[stack_size], stack_gaps[stack_size + 1] = (
                    max(first_gap, second_gap),
                    min(first_gap, second_gap),
                )
                stack_size += 2
                continue
            for position in range(nodes[node, _START], nodes[node, _STOP]):
                distance = compute_squared_distance(records, position, queries, query)
                if distance < squared_distances[query, last]:
                    _insert_sorted(
                        squared_distances,
                        indices,
                        query,
                        min(int(match_count), last),
                        distance,
                        record_bits[position, 3],
                    )
                    match_count += 1


@compiled
def _merge_neighbours(
    records: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    is_selected: np.ndarray,
    squared_radius: float,
    component_ids: np.ndarray,
) -> None:
    """Write the union-find root of each selected record to `component_ids`, at the record's index in the cloud."""
    parents = np.arange(len(records))
    # For a leaf whose selected records are all connected, one of them. Most pairs of leaves then need a single test.
    empty, mixed = -1, -2
    representatives = np.full(len(nodes), empty)
    for leaf in range(len(nodes)):
        if nodes[leaf, _CHILD]:
            continue
        start, stop = np.int64(nodes[leaf, _START]), np.int64(nodes[leaf, _STOP])
        for first in range(start, stop):
            if is_selected[first]:
                for second in range(start, first):
                    if (
                        is_selected[second]
                        and parents[first] != parents[second]
                        and compute_squared_distance(records, first, records, second) <= squared_radius
                    ):
                        merge_sets(parents, first, second)
        for first in range(start, stop):
            if is_selected[first] and parents[first] == first:
                representatives[leaf] = first if representatives[leaf] == empty else mixed
    stack = np.empty(_STACK_SIZE, np.int64)
    for leaf in range(len(nodes)):
        stack[0], stack_size = 0, int(representatives[leaf] != empty)
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if (
                nodes[node, _STOP] <= nodes[leaf, _STOP]
                or _compute_squared_gap(boxes, node, boxes, leaf, 3) > squared_radius
            ):
                continue
            child = nodes[node, _CHILD]
            if child:
                stack[stack_size], stack[stack_size + 1] = child, child + 1
                stack_size += 2
                continue
            if representatives[node] == empty:
                continue
            are_connected = representatives[leaf] >= 0 and representatives[node] >= 0
            for first in range(np.int64(nodes[leaf, _START]), np.int64(nodes[leaf, _STOP])):
                if are_connected and find_root(parents, representatives[leaf]) == find_root(
                    parents, representatives[node]
                ):
                    break
                if is_selected[first] and _compute_squared_gap(boxes, node, records, first, 0) <= squared_radius:
                    for second in range(np.int64(nodes[node, _START]), np.int64(nodes[node, _STOP])):
                        if (
                            is_selected[second]
                            and compute_squared_distance(records, first, records, second) <= squared_radius
                        ):
                            merge_sets(parents, first, second)
                            if representatives[node] >= 0:
                                break
    record_bits = records.view(np.int32)
    for position in range(len(records)):
        if is_selected[position]:
            component_ids[record_bits[position, 3]] = find_root(parents, position)
