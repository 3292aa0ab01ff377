"""Parts that have files are stored from one `workdir`, and restored in another."""

import os
import pickle
import shutil
import sqlite3
import stat
import tempfile
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.store import state as states
from pytest_rsibench.store.listings import Entry, Listing
from pytest_rsibench.store.restoring import restore_files, stored_files, stored_value
from pytest_rsibench.store.saving import save_part
from pytest_rsibench.store.store import Store

MIB = 2**20


class Bench:
    """A store, the `workdir` that is saved, and the `workdir` that is restored."""

    def __init__(self, folder):
        self.store, self.old, self.new = Store(folder / "run"), folder / "old", folder / "new"
        self.old.mkdir()
        self.new.mkdir()

    def save(self, state, workdir=None, seed=0):
        workdir, saved = workdir or self.old, {}
        for name, part in states.encode(state, workdir).items():
            if isinstance(part, bytes):
                saved[name] = self.store.put(part)
            else:
                saved[name] = save_part(self.store, part, workdir, seed)
        return saved

    def restore(self, saved, seed=0):
        restore_files(stored_files(self.store, saved, seed), self.new)
        values = {part: stored_value(self.store, name) for part, name in saved.items()}
        return states.decode(values, self.new)

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.store.blobs.iterdir())


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path.resolve())


def write(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def described(path):
    """All that must survive of a file, link or folder, and of what it holds."""
    status = path.lstat()
    if path.is_symlink():
        return "link", str(path.readlink()), status.st_mtime_ns
    if path.is_dir():
        content = {child.name: described(child) for child in path.iterdir()}
    else:
        content = path.read_bytes()
    return stat.S_IMODE(status.st_mode), content, status.st_mtime_ns


# Few names, so that two trees often have different things at one place.
names = st.sampled_from(["a", "b", "a-wal", ".hidden", "two words", "Ж\n"])
times = st.integers(0, 2 * 10**9)
files = st.tuples(st.binary(max_size=8), st.sampled_from([0o400, 0o600, 0o644, 0o755]), times)
links = st.tuples(st.sampled_from(["a", "../a", "..", "/nowhere"]), st.none(), times)


def folders(children):
    modes = st.sampled_from([0o500, 0o700, 0o755])
    return st.tuples(st.dictionaries(names, children, max_size=4), modes, times)


trees = folders(st.recursive(files | links, folders, max_leaves=8))


def build(path, tree):
    content, mode, time = tree
    if isinstance(content, str):
        path.symlink_to(content)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.mkdir()
        for name, child in content.items():
            build(path / name, child)
    if mode is not None:
        path.chmod(mode)
    os.utime(path, (time, time), follow_symlinks=False)


@given(trees, trees)
def test_any_tree_comes_back_whole_over_any_other(tree, in_the_way):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        build(bench.old / "part", tree)
        build(bench.new / "part", in_the_way)
        saved = bench.save({"part": bench.old / "part"})
        restored = bench.restore(saved)
        assert restored == {"part": bench.new / "part"}
        assert described(bench.new / "part") == described(bench.old / "part")
        assert list(bench.new.iterdir()) == [bench.new / "part"]
        assert bench.save(restored, bench.new) == saved


def test_paths_inside_lists_and_dicts_lead_into_the_new_workdir(bench, tmp_path):
    def state_in(workdir):
        best = {"file": workdir / "a/best", "score": 0.5}
        return {"archive": [best, (workdir / "b",), tmp_path / "outside"]}

    write(bench.old / "a/best", b"best")
    write(bench.old / "a/other")
    write(bench.old / "b/deep/file", b"deep")
    saved = bench.save(state_in(bench.old))
    assert bench.restore(saved) == state_in(bench.new)
    assert (bench.new / "a/best").read_bytes() == b"best"
    assert (bench.new / "b/deep/file").read_bytes() == b"deep"
    assert not (bench.new / "a/other").exists()
    assert bench.save(state_in(bench.new), bench.new) == saved
    write(bench.old / "b/deep/file", b"changed")
    assert bench.save(state_in(bench.old)) != saved


def test_links_stay_links_and_what_is_outside_is_neither_stored_nor_touched(bench, tmp_path):
    outside = write(tmp_path / "outside/weights", bytes(MIB))
    part = write(bench.old / "part/v1/rules", b"rules").parents[1]
    (part / "relative").symlink_to("v1")
    (part / "full").symlink_to(part / "v1")
    (part / "leaving").symlink_to(outside.parent)
    (bench.new / "part").mkdir()
    (bench.new / "part/v1").symlink_to(outside.parent)
    bench.restore(bench.save({"part": part}))
    assert (bench.new / "part/relative").readlink() == Path("v1")
    assert (bench.new / "part/full").readlink() == bench.new / "part/v1"
    assert (bench.new / "part/leaving").readlink() == outside.parent
    assert (bench.new / "part/full/rules").read_bytes() == b"rules"
    assert list(outside.parent.iterdir()) == [outside]
    assert bench.stored_bytes() < 1000


def test_a_part_that_is_a_link_brings_what_it_leads_to(bench):
    write(bench.old / "step-2/weights", b"two")
    (bench.old / "latest").symlink_to("step-2")
    restored = bench.restore(bench.save({"model": bench.old / "latest"}))
    assert restored["model"].is_symlink()
    assert (restored["model"] / "weights").read_bytes() == b"two"


def test_an_unchanged_file_is_stored_once_and_never_held_in_memory(bench):
    state = {"part": write(bench.old / "part/weights", bytes(16 * MIB)).parent}
    tracemalloc.start()
    try:
        for cycle in range(3):
            write(bench.old / "part/step", b"%d" % cycle)
            bench.restore(bench.save(state, seed=cycle))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (bench.new / "part/step").read_bytes() == b"2"
    assert 16 * MIB < bench.stored_bytes() < 16 * MIB + 2000
    assert peak < 4 * MIB


def test_a_large_file_that_was_changed_in_place_is_put_right(bench):
    saved = bench.save({"weights": write(bench.old / "weights", bytes(MIB))})
    weights = bench.restore(saved)["weights"]
    before = weights.stat()
    with weights.open("r+b") as file:
        file.write(b"changed")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert bench.save({"weights": weights}, bench.new) != saved
    assert bench.restore(saved)["weights"].read_bytes() == bytes(MIB)


def test_times_come_back_for_each_seed_but_only_a_mode_changes_the_part(bench):
    file = write(bench.old / "file")
    os.utime(file, (100, 100))
    saved = bench.save({"file": file}, seed=0)
    os.utime(file, (200, 200))
    assert bench.save({"file": file}, seed=0) == bench.save({"file": file}, seed=1) == saved
    assert [bench.restore(saved, seed)["file"].stat().st_mtime for seed in (0, 1)] == [100, 200]
    file.chmod(0o700)
    assert bench.save({"file": file}) != saved


@pytest.mark.parametrize("part", ["home", "home/memory.db"])
def test_a_database_keeps_what_was_committed_to_its_log(bench, part):
    def database(workdir, word):
        (workdir / "home").mkdir()
        connection = sqlite3.connect(workdir / "home/memory.db")
        connection.execute("pragma journal_mode=wal")
        connection.execute("create table notes (note)")
        connection.execute("insert into notes values (?)", [word])
        connection.commit()
        return closing(connection)

    with database(bench.old, "committed") as trained, database(bench.new, "the factory's"):
        trained.execute("insert into notes values ('not committed')")
        saved = bench.save({"memory": bench.old / part})
        bench.restore(saved)
    with closing(sqlite3.connect(bench.new / "home/memory.db")) as restored:
        assert restored.execute("select note from notes").fetchall() == [("committed",)]
    assert bench.save({"memory": bench.old / part}) == saved  # Closing has merged the log.


def test_a_part_inside_another_decides_when_cycles_are_mixed(bench):
    state = {"all": bench.old / "repo", "prompts": bench.old / "repo/prompts"}
    write(bench.old / "repo/prompts/first")
    first = bench.save(state)
    write(bench.old / "repo/prompts/second")
    write(bench.old / "repo/code")
    bench.restore({**bench.save(state), "prompts": first["prompts"]})
    assert {path.name for path in bench.new.glob("repo/**/*")} == {"code", "prompts", "first"}


def test_caches_pipes_and_files_that_do_not_exist_yet_are_left_out(bench):
    write(bench.old / "code/__pycache__/main.pyc")
    os.mkfifo(bench.old / "code/pipe")
    write(bench.new / "later", b"from another cycle")
    bench.restore(bench.save({"code": bench.old / "code", "later": bench.old / "later"}))
    assert list(bench.new.rglob("*")) == [bench.new / "code"]


def test_the_limit_is_on_pickles_alone(bench, monkeypatch):
    monkeypatch.setattr(states, "LARGEST", 1000)
    saved = bench.save({"weights": [write(bench.old / "weights", bytes(2000))]})
    assert bench.restore(saved)["weights"][0].stat().st_size == 2000
    with pytest.raises(InputError, match="Save what is large in workdir"):
        bench.save({"weights": bytes(2000)})


def test_damaged_content_is_named_and_never_restored_quietly(bench):
    saved = bench.save({"file": write(bench.old / "file", b"right")})
    content = bench.store.blob(states.digest(b"right"))
    content.write_bytes(b"wrong")
    with pytest.raises(Unmeasurable, match=f"{content.name} is missing or damaged"):
        bench.restore(saved)
    shutil.rmtree(bench.store.blobs)
    with pytest.raises(Unmeasurable, match=f"{saved['file']} is missing or damaged"):
        bench.restore(saved)


def test_a_listing_that_names_a_place_outside_workdir_is_refused(bench):
    entry = Entry("../outside", "file", 0o644, 0, bench.store.put(b""))
    name = bench.store.put(Listing("", bench.store.put(pickle.dumps(0)), [], [entry]).encoded())
    with pytest.raises(Unmeasurable, match="missing or damaged"):
        bench.restore({"part": name})
    assert not (bench.new.parent / "outside").exists()
