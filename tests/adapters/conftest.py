import pytest

from pytest_rsibench.common import notices
from pytest_rsibench.contract import spending


@pytest.fixture
def declared(monkeypatch):
    """The tokens of each `spend` in this process."""
    tokens = []
    monkeypatch.setattr(spending, "_receiver", lambda count, usd: tokens.append(count))
    return tokens


@pytest.fixture
def noticed(monkeypatch):
    """The kind of each notice in this process."""
    kinds = []
    monkeypatch.setattr(notices, "_receiver", lambda notice: kinds.append(notice.kind))
    return kinds
