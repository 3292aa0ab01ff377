"""Adapters that make third-party optimizers into systems. They run in the system's process.

Each needs the package extra of the same name.
"""
