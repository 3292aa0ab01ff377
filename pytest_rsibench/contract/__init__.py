"""What users touch: a system, its practice, and the suite that it is measured on."""

from pytest_rsibench.contract.errors import BudgetExhausted
from pytest_rsibench.contract.loop import Loop, LoopPractice
from pytest_rsibench.contract.suite import Suite, Task
from pytest_rsibench.contract.system import Practice, Problem, System

__all__ = [
    "BudgetExhausted",
    "Loop",
    "LoopPractice",
    "Practice",
    "Problem",
    "Suite",
    "System",
    "Task",
]
