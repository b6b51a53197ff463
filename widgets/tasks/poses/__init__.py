"""The poses task in the window."""
