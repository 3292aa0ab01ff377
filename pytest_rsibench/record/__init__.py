"""The record of a run: its raw measurements, and all that follows from them."""
