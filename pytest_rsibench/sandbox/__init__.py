"""The process that a system runs in, and the job's handle on it.

A job starts a fork server, which imports the system once and then forks a fresh child for each
trial and exam. `forkserver_client` and `sandbox` run in the job. `child`, `system_host` and `guard`
run in the child. The two sides send `messages` over a `channel`.
"""
