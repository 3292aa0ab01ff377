"""The suite's side: drawing and scoring. It runs in a job, never beside a system."""
