"""The reported protocol: RSI-Bench's scores, from what a system says about itself.

The formulas are Sunghun Kwag's (github.com/sunghunkwag/rsi-bench, revision cf41943). Their
weights, and the order of their calls to the system, are kept so that the scores agree.
"""

DECLARED = {"smd": ("max_level", "levels"), "odr": ("total_proposed", "operators")}
"""The axes that reward a mere declaration: the metric that counts those, and what is declared."""
