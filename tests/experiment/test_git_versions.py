"""Each version from git runs its own code, or the run is refused with the reason."""

import hashlib
import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path

import pytest

from pytest_rsibench import InputError
from pytest_rsibench.experiment.objects import reference_to
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.experiment.request import make_request
from pytest_rsibench.store.version_files import files_of

COMMITS = ("git:HEAD~1", "git:HEAD")
GATE = (
    *("--rsi-suite=rows.csv", "--rsi-axes=none", "--rsi-require=no-worse", "--rsi-max-drop=0.05"),
    *(f"--rsi-history={commit}" for commit in COMMITS),
)
AGENT = """
from shop.knowledge import KNOWN

def answer(text):
    number = int(text.split()[-1])
    return str(number) if number < KNOWN else "?"

class Agent:
    def solve(self, problem):
        return answer(problem.input)

if __name__ == "__main__":
    print(answer(input()))
"""
# Like setuptools' finder for editable installs, it also finds what a package's own path lacks.
EDITABLE_FINDER = """
import sys
from importlib.machinery import PathFinder

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] == "shop":
            return PathFinder.find_spec(name, [{source!r} + "/shop" * name.count(".")])

sys.meta_path.append(Finder)
"""


def git(*arguments, cwd=None):
    settings = ["user.name=A", "user.email=a@example.org", "protocol.file.allow=always"]
    command = ["git", *(word for one in settings for word in ("-c", one)), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def write(files):
    for name, text in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            path.write_text(text)


def commit(files, cwd=None):
    write(files)
    git("add", "--all", cwd=cwd)
    git("commit", "--allow-empty", "-m", "Change", cwd=cwd)


@pytest.fixture(autouse=True)
def repository(project):
    git("init")
    rows = [f"Please repeat the number {n},{n}" for n in range(8)]
    ignored = ".venv\nnode_modules\n.env\ndist\n.rsibench\n__pycache__\n"
    write({"rows.csv": "\n".join(["input,expected", *rows]), ".gitignore": ignored})


def versions(*entries, system="agent:Agent", root=None, **options):
    given = Options(
        {"system": system, "history": list(entries or COMMITS), **options}, root or Path.cwd()
    )
    return make_request(given, given.root).kind.every_version


def read(name, *entries, **options):
    return [(version.value / name).read_text() for version in versions(*entries, **options)]


def commit_shop(folder="src", is_namespace=False):
    """The first commit answers every problem, and the second half of them."""
    package = {} if is_namespace else {f"{folder}/shop/__init__.py": ""}
    package |= {f"{folder}/shop/agent.py": AGENT, "pyproject.toml": '[project]\nname = "my-shop"'}
    commit({**package, f"{folder}/shop/knowledge.py": "KNOWN = 8"})
    commit({f"{folder}/shop/knowledge.py": "KNOWN = 4"})


def install(how, site, folder="src", distribution="my_shop"):
    source = Path(folder).resolve()
    site.mkdir(parents=True, exist_ok=True)
    if how == "plain":
        shutil.copytree(source / "shop", site / "shop")
        listed = "".join(f"shop/{file.name},,\n" for file in (site / "shop").iterdir())
        write({site / f"{distribution}-1.0.dist-info/RECORD": listed})
    elif how == "path":
        write({site / "shop.pth": str(source)})
    else:
        finder = EDITABLE_FINDER.format(source=str(source))
        write({site / "shop_finder.py": finder, site / "shop.pth": "import shop_finder"})


def environment():
    """Make .venv, and return its site-packages."""
    venv.create(".venv", symlinks=True)
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(Path(".venv").resolve())}))


def python(version, code):
    """What the project's own Python prints, when the system of a version starts it."""
    variables = os.environ | {"PYTHONPATH": str(version.tree.startup)}
    command = [version.value / ".venv/bin/python", "-c", code]
    done = subprocess.run(command, env=variables, cwd="/", capture_output=True, text=True)
    return (done.stdout + done.stderr).strip().splitlines()[-1]


def scores(done):
    assert done.code == 1, done.text
    return re.search(r"from (\S+) to (\S+)\.", done.text.partition("is worse than")[2]).groups()


def test_an_installed_package_is_imported_from_each_copy(run, tmp_path, monkeypatch, portable):
    commit_shop()
    install("plain", tmp_path / "site-packages")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert scores(run("--rsi-system=shop.agent:Agent", *GATE)) == ("1.000", "0.500")


@pytest.mark.slow
def test_a_command_imports_an_installed_package_from_each_copy(run):
    commit_shop()
    install("plain", environment())
    assert scores(
        run('--rsi-system=command(solve="{project}/.venv/bin/python -m shop.agent")', *GATE)
    ) == ("1.000", "0.500")


@pytest.mark.parametrize("how", ["plain", "path", "finder"])
@pytest.mark.parametrize(
    ("folder", "is_namespace"), [("src", False), ("src", True), ("app/code", False)]
)
def test_a_revision_has_its_own_modules_and_no_others(how, folder, is_namespace):
    commit_shop(folder, is_namespace)
    commit({f"{folder}/shop/old.py": ""})
    commit({f"{folder}/shop/old.py": None, f"{folder}/shop/new.py": ""})
    git("checkout", "HEAD~1")
    install(how, environment(), folder)
    first, last = versions("git:HEAD~2", "git:@{-1}")
    known = "from shop.agent import KNOWN; print(KNOWN)"
    assert [python(first, known), python(last, known)] == ["8", "4"]
    assert "No module named 'shop.old'" in python(last, "import shop.old")
    assert python(last, "import shop.new; print(shop.new.__file__)").startswith(str(last.value))


def test_another_projects_module_of_the_same_name_is_left_alone():
    commit_shop()
    install("plain", environment(), distribution="other")
    assert python(versions()[0], "from shop.agent import KNOWN; print(KNOWN)") == "4"


def test_another_projects_namespace_package_is_left_alone():
    commit({"src/cloud.py": "", "tests/fakes/storage/__init__.py": ""})
    commit({})
    site = environment()
    write({site / "cloud/real.py": "", site / "storage/real.py": ""})
    assert python(versions()[0], "import cloud.real, storage.real; print('both')") == "both"


def test_a_system_that_is_sent_as_it_is_now_must_not_differ_between_revisions(project):
    project.syspathinsert()
    source = "import used\nclass Agent: pass\nmake = lambda: used.Agent()\n"
    commit({"harness.py": source, "used.py": "class Agent: pass"})
    commit({"used.py": "class Agent: changed = True"})
    harness = importlib.import_module("harness")
    assert len(versions(system=reference_to(harness.make, set()))) == 2
    commit({"harness.py": source + "changed = True"})
    assert len(versions(system=reference_to(partial(harness.Agent), set()))) == 2
    with pytest.raises(InputError, match="every version would run today's code"):
        versions(system=reference_to(harness.make, set()))


def test_a_state_from_the_working_tree_is_refused(run):
    commit({"prompt": "old"})
    commit({"prompt": "new"})
    system = f'command(solve="cat {{state}}", state="{Path("prompt").resolve()}")'
    done = run(f"--rsi-system={system}", *GATE)
    assert (done.code, "every commit would get the same" in done.text) == (4, True), done.text


def test_the_environments_own_sitecustomize_still_runs(monkeypatch):
    commit_shop()
    write({"custom/sitecustomize.py": "print('ran')"})
    first = versions()[0]
    variables = os.environ | {"PYTHONPATH": f"{first.tree.startup}:{Path('custom').resolve()}"}
    assert subprocess.check_output([sys.executable, "-c", ""], env=variables) == b"ran\n"


@pytest.mark.parametrize("system", ["wrapper:Agent", "wrapper.py:Agent"])
def test_only_commits_from_before_the_systems_file_get_the_working_trees(system):
    commit({})
    commit({"wrapper.py": "committed"})
    commit({"wrapper.py": None})
    write({"wrapper.py": "working", "other.py": ""})
    old, middle, new = (one.value for one in versions("git:HEAD~2..HEAD", system=system))
    assert [(one / "wrapper.py").read_text() for one in (old, middle)] == ["working", "committed"]
    assert not (new / "wrapper.py").exists()
    assert not (old / "other.py").exists()


@pytest.mark.parametrize(
    ("solve", "message"),
    [
        ("agent", "names none of {project}, {version} and {state}"),
        ("agent {state}", "names none of {project}, {version} and {state}"),
        ("sh {project}/dist/agent", "names dist/agent, which git ignores"),
        ("sh -c 'sh {project}/dist/agent | cat'", "npm run build"),
        ("sh TOP/bin/agent {project}", "Write {version}/bin/agent."),
        ("linked {project}", "Write {version}/bin/agent."),
    ],
)
def test_a_command_that_every_commit_would_share_is_refused(
    run, project, tmp_path, monkeypatch, solve, message
):
    commit({"bin/agent": "#!/bin/sh\necho 1", "dist/agent": "echo 1"})
    Path("bin/agent").chmod(0o755)
    commit({})
    (tmp_path / "linked").symlink_to(project.path / "bin/agent")
    monkeypatch.setenv("PATH", f"{project.path}/bin:{tmp_path}:{os.environ['PATH']}")
    done = run(f"--rsi-system=command(solve={solve.replace('TOP', str(project.path))!r})", *GATE)
    assert (done.code, message in done.text) == (4, True), done.text


def test_the_projects_programs_on_the_path_are_each_commits_own(run, project, monkeypatch):
    script = '#!/bin/sh\nread -r a b c d n; [ "$n" -lt KNOWN ] && echo "$n" || echo no'
    write({"bin/agent": script.replace("KNOWN", "8")})
    Path("bin/agent").chmod(0o755)
    commit({})
    commit({"bin/agent": script.replace("KNOWN", "4")})
    monkeypatch.setenv("PATH", f"{project.path}/bin:{os.environ['PATH']}")
    assert scores(run('--rsi-system=command(solve="agent {project}")', *GATE)) == ("1.000", "0.500")


def test_dependencies_are_the_working_trees_and_are_not_hashed():
    commit({"packages/core/index.js": "old"})
    commit({"packages/core/index.js": "new"})
    bare = [one.digest for one in versions(*COMMITS, "git:.")]
    write({".env": "KEY=1", "node_modules/left/index.js": "left", "dist/agent.js": ""})
    write({"unignored/pyvenv.cfg": "", "node_modules/@my/other/index.js": ""})
    Path("node_modules/@my/core").symlink_to("../../packages/core")
    found = versions(*COMMITS, "git:.")
    assert [one.digest for one in found] == bare
    assert read(".env") == ["KEY=1"] * 2
    assert read("node_modules/left/index.js") == ["left"] * 2
    assert read("node_modules/@my/core/index.js") == ["old", "new"]
    assert not (found[0].value / "dist").exists()
    assert not [name for name in files_of(found[2].value) if "env" in name or "node_" in name]


def test_links_lead_into_the_copy_or_to_the_same_place_outside(project, tmp_path):
    write({tmp_path / "shared": "outside"})
    Path("absolute").symlink_to(project.path / "prompt")
    Path("outside").symlink_to(os.path.relpath(tmp_path / "shared"))
    commit({"prompt": "old"})
    commit({"prompt": "new"})
    assert read("absolute") == ["old", "new"]
    assert read("outside") == ["outside"] * 2


def test_submodules_are_each_revisions_own(tmp_path):
    git("init", cwd=tmp_path)
    commit({tmp_path / "prompt": "old"}, cwd=tmp_path)
    git("submodule", "add", str(tmp_path), "prompts")
    commit({})
    commit({"prompts/prompt": "new"}, cwd="prompts")
    commit({})
    write({"prompts/prompt": "edited"})
    assert read("prompts/prompt", *COMMITS, "git:.") == ["old", "new", "edited"]

    git("submodule", "deinit", "--force", "prompts")
    assert read("prompts/prompt") == ["old", "new"]
    shutil.rmtree(".git/modules")
    with pytest.raises(InputError, match="git submodule update --init"):
        versions()


def test_lfs_files_are_each_revisions_own(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)  # No filter is needed, or may interfere.
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for content in ("old", "new"):
        oid = hashlib.sha256(content.encode()).hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 3\n"
        write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": content})
        commit({".gitattributes": "weights filter=lfs", "weights": pointer, "sample": pointer})
    assert read("weights") == ["old", "new"]
    assert read("sample")[1] == pointer
    with pytest.raises(InputError, match="git lfs pull"):
        versions("git:HEAD", "git:.")
    shutil.rmtree(".git/lfs")
    with pytest.raises(InputError, match="git lfs fetch origin"):
        versions()


def test_a_hooks_variables_do_not_move_the_repository(project, monkeypatch):
    commit({"inner/prompt": "old"})
    commit({"inner/prompt": "new"})
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")
    found = read("inner/prompt", *COMMITS, "git:.", root=project.path / "inner")
    assert found == ["old", "new", "new"]


def test_what_git_cannot_do_has_its_own_message(monkeypatch, tmp_path):
    commit({})
    commit({})
    with pytest.raises(InputError, match=r"git:\$\(git merge-base HEAD~1 HEAD\)\.\.HEAD"):
        versions("git:HEAD~1...")
    with pytest.raises(InputError, match="cannot import several revisions"):
        versions(debug=True)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(InputError, match=r"another user owns it.*--add safe\.directory"):
        versions()
    monkeypatch.setenv("GIT_DIR", str(Path(".git").resolve()))
    with pytest.raises(InputError, match="GIT_DIR is not used"):
        versions(root=tmp_path)


def test_sigterm_leaves_no_copies(tmp_path):
    stuck = "import os, time\nclass Agent:\n def solve(self, problem):\n"
    stuck += f"  open({str(tmp_path / 'began')!r}, 'w').close(); time.sleep(600)"
    commit({"stuck.py": stuck})
    commit({"note": ""})
    os.mkfifo(tmp_path / "began")
    command = [sys.executable, "-m", "pytest", "--rsi-system=stuck:Agent", *GATE]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        (tmp_path / "began").read_text()
        assert list(tmp_path.glob("rsibench-version-*/*/tree"))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.glob("rsibench-version-*"))
