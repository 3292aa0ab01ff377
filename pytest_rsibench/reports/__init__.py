"""Renders reports, each from the record alone.

The plugin, `run()` and the commands call it in the main process.
"""
