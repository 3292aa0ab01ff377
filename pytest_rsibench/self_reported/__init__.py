"""The reported protocol: RSI-Bench's scores, from what a system says about itself.

The formulas are Sunghun Kwag's (github.com/sunghunkwag/rsi-bench, revision cf41943). Their
weights, and the order of their calls to the system, are kept so that the scores agree.

`experiment.reported` calls this package in place of the measured protocol's trials and axes.
"""
