"""Trials and exams: running a system in processes of its own, and keeping what came of it."""
