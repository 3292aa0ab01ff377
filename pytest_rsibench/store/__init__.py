"""A run's folder: what is kept there, and how it is begun, resumed and cleared out."""
