"""Readers of results that exist: tables, and other tools' logs. They run in the main process."""
