"""Tools, which convert mouse gestures to edits."""
