"""The built-in suites, and helpers for making your own.

A job loads a built-in suite through its entry point, as it would one from another package.
"""
