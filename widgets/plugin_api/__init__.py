"""The interfaces through which tasks and extensions plug into the window."""
