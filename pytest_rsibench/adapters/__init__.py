"""Adapters for systems that run their own loop. Each needs the extra of its name."""
