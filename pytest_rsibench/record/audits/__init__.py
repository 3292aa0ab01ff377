"""The audits: signs that an improvement is not what it seems.

`definitions` has every audit with its text. Most go by the record's `signs`, which `signs` gathers
from the run's folder. Two need calls of their own, which `probes` has a job make.
"""
