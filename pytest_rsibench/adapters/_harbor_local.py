"""A Harbor environment that needs no Docker: bubblewrap, with this machine's programs.

Harbor creates one for each trial, in the process that runs the trial, when `harbor(...)` is given
`environment="local"`. `harbor run -e pytest_rsibench.adapters._harbor_local:LocalEnvironment`
uses it too.

A trial's file system is a new temporary folder, with the system's programs and those on PATH
added read-only. No image is built: the working directory starts as a copy of `environment/`.
Files last for the trial, but a process ends with the command that started it. Files go in and out
through commands in the sandbox, so a link that the agent made never leads to a file of the host.
"""

import asyncio
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.definition import COMPOSE_FILE_NAME, DOCKERFILE_NAME

_HOME = "/home/agent"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_MISSING = (
    'The environment "local" needs bubblewrap, and `bwrap` is not on PATH. Install it, as with '
    "`apt-get install bubblewrap`, or choose another of Harbor's environments."
)


class LocalEnvironment(BaseEnvironment):  # type: ignore[misc, unused-ignore]
    """Runs each command of one trial under bubblewrap, as the user who started Harbor."""

    _root: Path | None = None
    _workdir = "/"

    @staticmethod
    def type() -> str:
        return "local"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True, mounted=True)

    @classmethod
    def preflight(cls) -> None:
        if not shutil.which("bwrap"):
            raise SystemExit(_MISSING)

    def _validate_definition(self) -> None:
        compose_file = self.environment_dir / COMPOSE_FILE_NAME
        if compose_file.exists():
            raise ValueError(
                f'The environment "local" cannot start the services of {compose_file}. '
                'Run this task with environment="docker".'
            )

    async def start(self, force_build: bool) -> None:
        if not shutil.which("bwrap"):
            raise RuntimeError(_MISSING)
        self._workdir = self.task_env_config.workdir or _workdir(self.environment_dir)
        private = [Path.cwd(), self.environment_dir.parent, self.trial_paths.trial_dir.parent]
        self._path, programs = _programs([folder.resolve() for folder in private])
        self._root = Path(tempfile.mkdtemp(prefix="rsibench-harbor-"))
        self._options = ["--bind", str(self._root), "/", "--dev", "/dev", "--proc", "/proc"]
        self._options += programs
        for mount in self._host_mounts:
            option = "--ro-bind" if mount.get("read_only") else "--bind"
            self._options += [option, str(Path(mount["source"]).resolve()), mount["target"]]
        self._options += ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session"]
        # Otherwise root could make the machine's programs writable again.
        self._options += ["--cap-drop", "ALL"]
        if self._network_disabled:
            self._options.append("--unshare-net")

        logs = ["/logs/agent", "/logs/verifier", "/logs/artifacts"]
        await self._run_checked(shlex.join(["mkdir", "-p", "/tmp", _HOME, self._workdir, *logs]))
        if self.environment_dir.is_dir():
            files = [one for one in self.environment_dir.iterdir() if one.name != DOCKERFILE_NAME]
            await self._upload(files, self._workdir)

    async def stop(self, delete: bool) -> None:
        if self._root is not None and delete:
            await asyncio.to_thread(_remove, self._root)
            self._root = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        running = self._run(command, cwd or self._workdir, self._merge_env(env) or {})
        try:
            done = await asyncio.wait_for(running, timeout_sec)
        except TimeoutError:
            # Harbor's Docker environment raises the same.
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds") from None
        return ExecResult(
            stdout=done.stdout.decode(errors="replace"),
            stderr=done.stderr.decode(errors="replace"),
            return_code=done.returncode,
        )

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        source = Path(source_path)
        folder = shlex.quote(str(PurePosixPath(target_path).parent))
        target = shlex.quote(target_path)
        mode = source.stat().st_mode & 0o777
        command = f"mkdir -p {folder} && cat > {target} && chmod {mode:o} {target}"
        await self._run_checked(command, source.read_bytes())

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._upload(list(Path(source_dir).iterdir()), target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        content = await self._run_checked(shlex.join(["cat", source_path]))
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        Path(target_path).write_bytes(content)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        content = await self._run_checked(shlex.join(["tar", "-cC", source_dir, "."]))
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(target_dir, filter=_if_inside)

    async def _upload(self, files: list[Path], target_dir: str) -> None:
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for file in files:
                archive.add(file, file.name)
        target = shlex.quote(target_dir)
        command = f"mkdir -p {target} && tar --no-same-owner -xC {target}"
        await self._run_checked(command, content.getvalue())

    async def _run_checked(self, command: str, stdin: bytes = b"") -> bytes:
        done = await self._run(command, "/", {}, stdin)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise RuntimeError(f'The environment "local" could not run `{command}`: {reason}')
        return done.stdout

    async def _run(
        self, command: str, cwd: str, env: dict[str, str], stdin: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        if self._root is None:
            raise RuntimeError('The environment "local" is not running.')
        process = await asyncio.create_subprocess_exec(
            shutil.which("bwrap") or "bwrap",
            *self._options,
            *("--chdir", cwd, "--", "/bin/bash", "-c", command),
            # Keys go in the environment, since any user of the machine can read the arguments.
            env={"PATH": self._path, "HOME": _HOME, "LANG": "C.UTF-8", **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        try:
            stdout, stderr = await process.communicate(stdin)
        finally:
            # Harbor cancels an agent that is out of time. All that it started ends with bwrap.
            if process.returncode is None:
                process.kill()
            code = await process.wait()
        return subprocess.CompletedProcess(command, code, stdout, stderr)


def _workdir(environment_dir: Path) -> str:
    """Return the Dockerfile's WORKDIR, or /app. Harbor's reader needs a package that it lacks."""
    dockerfile = environment_dir / DOCKERFILE_NAME
    workdir = PurePosixPath("/app")
    if dockerfile.exists():
        for name in re.findall(r"(?im)^\s*WORKDIR\s+(\S+)", dockerfile.read_text()):
            workdir /= name.strip("\"'")
    return str(workdir)


def _programs(private: list[Path]) -> tuple[str, list[str]]:
    """Return the sandbox's PATH, and bwrap's options that show its programs but not `private`."""
    shown = [Path(name) for name in (*_SYSTEM, sys.base_prefix)]
    shown.append(Path("/etc/resolv.conf").resolve())
    path = []
    for entry in [*os.get_exec_path(), *_SYSTEM_PATH]:
        folder = Path(entry)
        if not folder.is_absolute() or not os.access(folder, os.X_OK):
            continue
        installation = _installation(folder)
        if any(one.is_relative_to(installation.resolve()) for one in [*private, Path.home()]):
            continue
        path.append(entry)
        shown.append(installation)

    options: list[str] = []
    bound: list[Path] = []
    for folder in sorted(set(shown)):
        if not folder.exists() or any(folder.is_relative_to(one) for one in bound):
            continue
        bound.append(folder)
        options += ["--ro-bind", str(folder), str(folder)]
        # A project may lie among the programs, as in /usr/src/app.
        for hidden in private:
            if hidden.is_relative_to(folder.resolve()):
                options += ["--tmpfs", str(folder / hidden.relative_to(folder.resolve()))]
    return os.pathsep.join(path), options


def _installation(folder: Path) -> Path:
    """Return the folder that the programs in `folder` need: that of their libraries, if known."""
    parent = folder.parent
    has_python = (parent / "pyvenv.cfg").exists() or any(parent.glob("lib/python3*/os.py"))
    if has_python or parent.name == "node_modules" or folder.name == "shims":
        return parent
    return folder


def _if_inside(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
    """Leave out a link that leads out of the download, and keep the rest of the logs."""
    try:
        return tarfile.data_filter(member, target)
    except tarfile.FilterError:
        return None


def _remove(root: Path) -> None:
    # An agent may leave folders that are read-only, as Go's cache of modules is.
    subprocess.run(["chmod", "-R", "u+rwX", root], capture_output=True, check=False)
    shutil.rmtree(root, ignore_errors=True)
