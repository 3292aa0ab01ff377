"""One run, without pytest. The plugin, the commands and `run()` are its callers."""
