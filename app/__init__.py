"""The application logic, which uses no Qt."""
