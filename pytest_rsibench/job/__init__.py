"""The process that holds the suite. It trains and examines systems, and writes to the store."""
