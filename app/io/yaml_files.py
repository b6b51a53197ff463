"""YAML loading with a size limit. A few lines of aliases can expand to gigabytes, so expansion is measured first."""

from typing import Any

import yaml

MAX_CHARACTER_COUNT = 1_000_000
"""The limit for the text, and for its content with aliases expanded. Calibrations and class lists are far smaller."""


def parse_yaml(text: str) -> Any:
    """Return the first non-empty document of `text`, or None."""
    if len(text) > MAX_CHARACTER_COUNT:
        raise ValueError(
            f"the text has {len(text):,} characters, but the limit for YAML is {MAX_CHARACTER_COUNT:,} characters"
        )
    loader = yaml.SafeLoader(text)
    remaining_size = MAX_CHARACTER_COUNT
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        remaining_size -= _compute_expanded_size(node, remaining_size)
        if content := loader.construct_document(node):
            return content
    return None


def _compute_expanded_size(root: yaml.Node, max_size: int) -> int:
    """Count the values and characters under `root`. Raising above `max_size` also terminates a recursive alias."""
    size = 0
    stack = [root]
    while stack:
        node = stack.pop()
        size += len(node.value)
        if size > max_size:
            raise ValueError(f"the aliases expand to over {MAX_CHARACTER_COUNT:,} characters, the limit for YAML")
        if isinstance(node, yaml.SequenceNode):
            stack += node.value
        elif isinstance(node, yaml.MappingNode):
            stack += [child for pair in node.value for child in pair]
    return size
