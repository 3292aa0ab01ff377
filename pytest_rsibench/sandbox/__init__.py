"""The process that a system runs in, from both sides.

A job starts a forkserver, which imports the system once and then starts a fresh child for each
trial and exam. `supply` is the job's handle on the forkserver, and `sandbox` its handle on a child;
`child` and `guard` run inside it. They talk over a `channel`, in `rounds` of calls.
"""
