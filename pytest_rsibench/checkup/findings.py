"""What `check` says about one thing that it tried."""

from typing import Literal, NamedTuple

from pytest_rsibench.common.failures import LastingOutage
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.store.entries import Fault

SAME_SEED = "the same seed gives the same result"


class Finding(NamedTuple):
    name: str
    outcome: Literal["ok", "FAULT", "note"]
    message: str = ""


def finding(name: str, fault: str | None) -> Finding:
    return Finding(name, "FAULT", fault) if fault else Finding(name, "ok")


def unavailable(outage: Outage | LastingOutage) -> Finding:
    """The one finding for a service that is down. It leaves out a run's advice and traceback."""
    message = outage.message if isinstance(outage, Outage) else outage.cause
    cause = message.partition("\n")[0]
    if outage.denied:
        return finding(
            "the services that it calls are available",
            f"One refused access ({cause}). Check the API key, and check again.",
        )
    return finding(
        "the services that it calls are available",
        f"One is not ({cause}). A run would wait and try again, but `check` stops here. "
        "Start the service or mend its address, and check again.",
    )


def sampling(difference: str) -> Finding:
    """Results that vary are no fault: most hosted models cannot be seeded."""
    return Finding(
        SAME_SEED,
        "note",
        f"{difference} That is expected of a model that samples: it can be measured, but "
        "`verify --rerun` cannot confirm its record. Otherwise, draw randomness from `seed`, "
        "or the global generator of `random`, NumPy or PyTorch.",
    )


def listed(parts: list[str]) -> str:
    return ", ".join(map(repr, parts))


def explained(fault: Fault) -> str:
    return f"{fault.message}\n{fault.detail}".rstrip()
