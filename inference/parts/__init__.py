"""Class-agnostic instance segmentation of the parts in a depth image."""
