"""The three back ends that run code. Each can say whether it works here, and run one script."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from folkmoot.code.outcome import Capture
from folkmoot.errors import ConfigError, needs_extra
from folkmoot.prompts import code as wording

# Where a sandbox sees the work folder and an unnamed script. Under /run, since no Python is installed there.
WORK = "/run/work"
_SCRIPT = "/run/script"
_PYTHON_ENV = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1", "MPLBACKEND": "Agg"}


@dataclass(frozen=True, slots=True)
class Script:
    """Code to run in `folder`."""

    code: str
    language: str
    folder: Path
    saved_as: str | None  # its path within the folder, if it has been written there


@dataclass(frozen=True)
class Backend:
    """A place where code runs, with its limits in seconds and bytes."""

    timeout: float
    memory: int
    env: Mapping[str, str]

    languages: ClassVar[tuple[str, ...]] = ("python", "shell")

    @property
    def summary(self) -> str:
        """What a model should know before it writes code."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise `ConfigError` unless code can run here."""

    async def run(self, script: Script, output: Capture) -> int:
        """Return the exit code. On cancellation, leave nothing running."""
        raise NotImplementedError


class Monty(Backend):
    """An interpreter for a subset of Python, which reaches nothing but the work folder."""

    languages = ("python",)

    @property
    def summary(self) -> str:
        return wording.MONTY

    def check(self) -> None:
        with needs_extra("code"):
            import pydantic_monty
        if self.env:
            raise ConfigError('Monty has no environment variables. Leave out env=, or use Sandbox("bubblewrap").')
        try:
            with pydantic_monty.Monty(max_processes=1) as pool, pool.checkout() as session:
                session.feed_run("1")
        except (pydantic_monty.MontyError, OSError, RuntimeError) as error:
            raise ConfigError(f"Monty can't start its worker: {error}. Reinstall pydantic-monty.") from error

    async def run(self, script: Script, output: Capture) -> int:
        from folkmoot.code.monty import MontyRun

        run = MontyRun(output, self.memory, self.timeout)
        return await run.run(script.code, script.saved_as or "main.py", script.folder, WORK)


class Bubblewrap(Backend):
    """Real processes in Linux namespaces, with no network and a read-only system."""

    @property
    def summary(self) -> str:
        return wording.BUBBLEWRAP

    def check(self) -> None:
        advice = 'Use Sandbox("monty"), which runs a subset of Python anywhere'
        if not shutil.which("bwrap"):
            raise ConfigError(
                "The bubblewrap sandbox needs the bwrap program, which is not on PATH. "
                f'{advice}, or install it (Linux only): "apt install bubblewrap".'
            )
        with tempfile.TemporaryDirectory(prefix="folkmoot-") as folder:
            command = [*self._walls(Path(folder)), *self._limits(), sys.executable, "-c", "pass"]
            try:
                trial = subprocess.run(command, env={}, capture_output=True, text=True, errors="replace", timeout=60)
                problem = (trial.stderr.strip() or f"exit code {trial.returncode}") if trial.returncode else None
            except (OSError, subprocess.TimeoutExpired) as error:
                problem = type(error).__name__
        if problem:
            raise ConfigError(
                f"bubblewrap can't make a sandbox here ({problem}). It needs version 0.8 or later and user "
                f"namespaces, which containers and AppArmor often deny. {advice}, or allow them."
            )

    async def run(self, script: Script, output: Capture) -> int:
        from folkmoot.code.process import run_process

        interpreter = sys.executable if script.language == "python" else "bash"
        with tempfile.TemporaryDirectory(prefix="folkmoot-") as spare:
            path = f"{WORK}/{script.saved_as}" if script.saved_as else f"{_SCRIPT}/{_save(script, spare).name}"
            walls = self._walls(script.folder, "--ro-bind", spare, _SCRIPT)
            # bwrap itself gets no environment either: the sandbox could read it from its first process.
            return await run_process(
                [*walls, *self._limits(), interpreter, path], script.folder, {}, self.memory, output
            )

    def _walls(self, folder: Path, *mounts: str) -> list[str]:
        command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--disable-userns"]
        command += ["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "sandbox"]
        command += ["--proc", "/proc", "--dev", "/dev"]
        for scratch in ("/tmp", "/dev/shm"):
            command += ["--size", str(self.memory // 4), "--tmpfs", scratch]
        for path in _readable():
            command += ["--ro-bind-try", path, path]
        command += ["--symlink", sys.executable, "/run/bin/python"]  # a system Python may be only "python3"
        command += ["--bind", str(folder), WORK, "--chdir", WORK, *mounts]
        # Root without capabilities may still write the kernel's settings under /proc, so that is closed too.
        for path in ("/proc", "/dev", "/"):
            command += ["--remount-ro", path]
        search = f"{Path(sys.executable).parent}:/run/bin:/usr/local/bin:/usr/bin:/bin"
        env = {"PATH": search, "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONPATH": WORK, **_PYTHON_ENV, **self.env}
        for name, value in env.items():
            command += ["--setenv", name, value]
        return command

    def _limits(self) -> list[str]:
        """The kernel's own limits on each process: its data, the size of a file, and no core dumps."""
        kilobytes = self.memory // 1024
        return ["bash", "-c", f'ulimit -d {kilobytes} -f {kilobytes} -c 0 && exec "$@"', "bash"]


class Host(Backend):
    """Real processes with no isolation, but without this process's keys."""

    @property
    def summary(self) -> str:
        return wording.HOST

    async def run(self, script: Script, output: Capture) -> int:
        from folkmoot.code.process import run_process

        # Enough to find programs, and no API keys for the code to print into a transcript.
        env = {
            name: os.environ[name] for name in ("HOME", "LANG", "TMPDIR", "SYSTEMROOT", "TEMP") if name in os.environ
        }
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        env |= {"PYTHONPATH": str(script.folder), **_PYTHON_ENV, **self.env}
        name = "python" if script.language == "python" else "bash"
        interpreter = shutil.which(name, path=env["PATH"]) if name == "bash" or "PATH" in self.env else sys.executable
        if not interpreter:
            output.note(wording.NO_INTERPRETER.format(name=name))
            return 127
        with tempfile.TemporaryDirectory(prefix="folkmoot-") as spare:
            path = script.folder / script.saved_as if script.saved_as else _save(script, spare)
            return await run_process([interpreter, str(path)], script.folder, env, self.memory, output)


BACKENDS: dict[str, type[Backend]] = {"monty": Monty, "bubblewrap": Bubblewrap, "host": Host}


def _save(script: Script, folder: str) -> Path:
    path = Path(folder, "__main__.py" if script.language == "python" else "main.sh")
    path.write_bytes(script.code.encode())
    return path


def _readable() -> list[str]:
    """The system's programs and this Python with its packages: no home folder, no project, and little of /etc."""
    system = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts"]
    prefixes = {Path(sys.prefix), Path(sys.base_prefix)}
    python = Path(sys.executable)
    while python.is_symlink():  # each hop from a virtual environment to the real program must be there
        python = Path(os.path.normpath(python.parent / python.readlink()))
        prefixes.add(python.parent.parent)
    # A prefix can be a project or a home folder, so take only the parts that Python needs.
    parts = (prefix / part for prefix in sorted(prefixes) for part in ("bin", "lib", "lib64", "pyvenv.cfg"))
    return system + [str(part) for part in parts if not any(part.is_relative_to(shown) for shown in system)]
