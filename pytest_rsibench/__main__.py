"""`python -m pytest_rsibench`."""

from pytest_rsibench.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
