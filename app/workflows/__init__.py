"""Predicting, evaluating, training, importing and exporting, each written once for all tasks."""
