"""The training loop, its optimisers and its data loading."""
