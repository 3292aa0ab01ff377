"""Words for declared costs, for the reports, the progress line and `--rsi-plan`."""

from pytest_rsibench.store.entries import Cost

_UNDECLARED = "-"


def tokens_text(tokens: int | None) -> str:
    return _UNDECLARED if tokens is None else f"{tokens:,}"


def usd_text(usd: float | None) -> str:
    if usd is None:
        return _UNDECLARED
    # A cheap run must not look free.
    return f"{max(usd, 0.0001):.4f}" if 0 < usd < 0.01 else f"{usd:,.2f}"


def amounts(cost: Cost, *, dashes: bool = False) -> str:
    """Costs as text, such as "1,200 tokens, 0.50 USD".

    Without `dashes`, undeclared ones are left out.
    """
    words = {"tokens": tokens_text(cost.tokens), "USD": usd_text(cost.usd)}
    shown = (f"{text} {unit}" for unit, text in words.items() if dashes or text != _UNDECLARED)
    return ", ".join(shown)
