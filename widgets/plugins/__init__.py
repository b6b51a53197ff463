"""Extensions: features of the window that serve several tasks."""
