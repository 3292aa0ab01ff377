"""Built-in suites. Each is found by entry point, as one from another package would be."""
