"""Reads what a run's folder holds beyond its record: states, inputs, answers and output."""
