"""Train models on approved labels or by a recipe."""
