"""The `scanmend` command line: one module for each command, and `program` to dispatch to them."""
