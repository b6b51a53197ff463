"""Colour maps and overlays, shared by the window, previews and reports."""
