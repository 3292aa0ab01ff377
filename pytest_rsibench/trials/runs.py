"""The life of a run's folder."""

from pytest_rsibench.trials.store import Store, storing


class RunFolder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.record = store.folder / "record.json"
        self.is_open = False

    def open(self) -> None:
        folder = self._store.folder
        with storing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            (folder.parent / ".gitignore").write_text("*\n")
        self._store.note("start")
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
