"""The data types: scans, image sets, cameras, labels, predictions and errors."""
