"""The dialogs that all tasks share."""
