"""Results on demand, in the caller's process: asking for a score runs whatever work it needs."""
