"""The interfaces that users write against: a system, its practice, and a suite.

Every process imports this package, and it imports nothing else from pytest-rsibench.
"""

from pytest_rsibench.contract.errors import BudgetExhausted, Unavailable
from pytest_rsibench.contract.loop import Loop, LoopPractice
from pytest_rsibench.contract.spending import spend
from pytest_rsibench.contract.suite import Suite, Task
from pytest_rsibench.contract.system import Feedback, Practice, Problem, System

__all__ = [
    "BudgetExhausted",
    "Feedback",
    "Loop",
    "LoopPractice",
    "Practice",
    "Problem",
    "Suite",
    "System",
    "Task",
    "Unavailable",
    "spend",
]
