"""The window's session state and worker threads."""
