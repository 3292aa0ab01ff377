"""Systems that keep their state in files. Each scores 0.2 untrained, and 0.1 more for a cycle."""

import os
import random
import sqlite3

MIB = 2**20


class Filer:
    """Its folder has `mib` MiB that never change, and a small file that each cycle rewrites."""

    suite = "ladder:suite"

    def __init__(self, workdir, mib=0):
        self.home = workdir / "home"
        self.home.mkdir()
        generator = random.Random(0)
        with (self.home / "weights").open("wb") as file:
            for _ in range(mib):
                file.write(generator.randbytes(MIB))
        self.write(0)

    def write(self, steps):
        (self.home / "steps").write_text(str(steps))

    def read(self):
        return int((self.home / "steps").read_text())

    def modify(self, practice):
        self.write(self.read() + 1)

    def solve(self, problem):
        return 0.2 + 0.1 * self.read()

    def get_state(self):
        return {"home": self.home}

    def set_state(self, state):
        self.home = state["home"]


class Keeper(Filer):
    """Counts its cycles in four ways, and scores by the lowest count."""

    def __init__(self, workdir, mib=0):
        self.memory = workdir / "memory.db"
        self.connect()
        self.notes = {"all": [workdir / "note"]}
        super().__init__(workdir, mib)

    def connect(self):
        self.database = sqlite3.connect(self.memory)
        self.database.execute("pragma journal_mode=wal")
        self.database.execute("create table if not exists steps (step)")

    def write(self, steps):
        with self.database:
            self.database.execute("insert into steps values (?)", [steps])
        self.notes["all"][0].write_text(str(steps))
        # The names fall as the times rise, so that only the times tell which is the newest.
        version = self.home / f"version-{9 - steps}"
        version.write_text(str(steps))
        os.utime(version, (1000 + steps, 1000 + steps))
        (self.home / "current").unlink(missing_ok=True)
        (self.home / "current").symlink_to(version.name)

    def read(self):
        newest = max(self.home.glob("version-*"), key=lambda path: path.stat().st_mtime_ns)
        files = newest, self.home / "current", self.notes["all"][0]
        [in_database] = self.database.execute("select max(step) from steps").fetchone()
        return min(in_database, *(int(file.read_text()) for file in files))

    def get_state(self):
        return {"home": self.home, "memory": self.memory, "notes": self.notes}

    def set_state(self, state):
        self.database.close()
        self.home, self.memory, self.notes = state["home"], state["memory"], state["notes"]
        self.connect()
