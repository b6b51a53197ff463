"""Selections and label edits for each gesture, with no Qt. The window supplies only pointer positions."""
