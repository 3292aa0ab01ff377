"""Refuses the rows of a data suite that cannot be used or, if asked to, leaves them out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._data.columns import Sheet
from pytest_rsibench.suites._data.source import Source
from pytest_rsibench.tables import Row, refuse


class Screening:
    """It keeps count of what was left out, for the audit `rows-dropped`."""

    def __init__(self, invalid: str, source: Source) -> None:
        if invalid not in ("refuse", "drop"):
            raise InputError(f'invalid is {show(invalid)}. Write "refuse" or "drop".')
        self.drops, self._source = invalid == "drop", source
        self._dropped: list[str] = []
        self._notes: list[str] = []

    def usable_rows(
        self, sheet: Sheet, fault_of: Callable[[Row], str | None], remedy: str
    ) -> Sheet:
        """The sheet without the rows that have a fault."""
        table, kept, faults = sheet.table, [], []
        for row in table.rows:
            fault = fault_of(row)
            if fault:
                faults.append(f"{table.place(row)}: {fault}")
            else:
                kept.append(row)
        # A file with no usable row is a mistake, unless it is a split that has no answers.
        self.reject(table.path, faults, remedy, any_left=bool(kept or sheet.split == "heldout"))
        return replace(sheet, table=replace(table, rows=tuple(kept))) if faults else sheet

    def reject(
        self, path: Path | str, faults: Sequence[str], remedy: str, *, any_left: bool
    ) -> None:
        """Count these rows as left out, or raise the error that lists them."""
        if not any_left:
            refuse(path, faults, remedy)
        elif not self.drops:
            offer = f"To leave these rows out: {self._source.reference(invalid='drop')}"
            refuse(path, faults, f"{remedy}\n{offer}")
        # The audit goes into the record, which holds no input or answer. So only places are kept.
        self._dropped += [f"{Path(path).name}, {fault.partition(':')[0]}" for fault in faults]

    def note(self, sentence: str) -> None:
        self._notes.append(sentence)

    @property
    def notice(self) -> str:
        sentences = list(self._notes)
        if len(self._dropped) == 1:
            sentences.append(f"1 row cannot be used, and is left out: {self._dropped[0]}.")
        elif self._dropped:
            sentences.append(
                f"{len(self._dropped):,} rows cannot be used, and are left out. "
                f"The first: {self._dropped[0]}."
            )
        return " ".join(sentences)
