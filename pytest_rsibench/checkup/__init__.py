"""What `pytest-rsibench check` tries. `cli.check` calls it, and a job does most of the work."""
