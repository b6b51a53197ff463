"""The main window, which assembles the session, views and panels."""
