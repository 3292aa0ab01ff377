"""Draws problems from a suite and scores answers.

`job` calls it, in the job's process. It is never imported into the system's process, which must not
see expected answers.
"""
