"""Reports. Each is a function of the record, and of nothing else."""
