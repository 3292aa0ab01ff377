"""Where jobs run: on this machine, or on a cluster. This side runs in the caller's process."""
