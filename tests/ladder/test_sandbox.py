"""Each sandbox is tried only against files, servers and processes that the test made."""

import asyncio
import os
import shutil
import socket
import sys
import uuid

import psutil
import pytest

from folkmoot import ConfigError, Sandbox
from folkmoot.code.blocks import code_blocks
from tests.support.programs import running

needs_bwrap = pytest.mark.skipif(
    not shutil.which("bwrap"), reason="bwrap is not installed. To get it: apt-get install bubblewrap"
)
BUBBLEWRAP = pytest.param("bubblewrap", marks=needs_bwrap)
everywhere = pytest.mark.parametrize("kind", ["monty", BUBBLEWRAP, "host"])
isolated = pytest.mark.parametrize("kind", ["monty", BUBBLEWRAP])
with_processes = pytest.mark.parametrize("kind", [BUBBLEWRAP, "host"])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def descendants():
    return psutil.Process().children(recursive=True)


def ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@everywhere
async def test_output_and_errors_come_back_in_order(kind):
    sandbox = Sandbox(kind)
    good = await sandbox.run("print('审校 🙂')")
    bad = await sandbox.run("print('before')\n1 / 0")
    assert (good.ok, good.output) == (True, "审校 🙂\n")
    assert (bad.exit_code, bad.timed_out) == (1, False)
    assert bad.output.startswith("before\nTraceback") and "ZeroDivisionError" in bad.output
    assert "SyntaxError" in (await sandbox.run("def f(:")).output


@everywhere
async def test_blocks_share_a_folder_and_stop_at_the_first_failure(kind):
    blocks = code_blocks(
        "```python\n# filename: lib.py\nx = 4\n```\n```yaml\n# filename: data/a.yaml\n```\n"
        "```py\nimport lib\nprint(lib.x, open('data/a.yaml').read()[0])\n```\n"
        "```python\nassert False\n```\n```python\nprint('never')\n```"
    )
    sandbox = Sandbox(kind)
    outcome = await sandbox.run_blocks(blocks)
    assert outcome.output.startswith("Saved data/a.yaml.\n4 #\n")
    assert not outcome.ok and "never" not in outcome.output
    assert not (await sandbox.run("import lib")).ok  # with no folder named, nothing is kept


@with_processes
async def test_a_shell_script_gives_its_exit_code(kind):
    outcome = await Sandbox(kind).run("python -c 'print(6 * 7)' | tr 4 5; exit 3", "bash")
    assert (outcome.output, outcome.exit_code) == ("52\n", 3)


async def test_a_language_that_the_sandbox_lacks_is_a_failure_that_names_those_it_has():
    outcome = await Sandbox().run("ls", "sh")
    assert (outcome.ok, outcome.output) == (False, "Can't run sh code here. Write python.\n")


def test_a_missing_bubblewrap_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="apt install bubblewrap"):
        Sandbox("bubblewrap")


def test_a_bubblewrap_that_cannot_isolate_is_an_error(monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="No permissions to create a namespace"):
        Sandbox("bubblewrap")


def test_a_missing_monty_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(ConfigError, match=r"\.\[code\]"):
        Sandbox()


@pytest.mark.parametrize(
    "bad", [{"kind": "docker"}, {"timeout": 0}, {"timeout": float("nan")}, {"memory_mb": 1}, {"env": {"A": 1}}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ConfigError):
        Sandbox(**bad)


@everywhere
async def test_a_block_named_outside_the_folder_is_refused_and_not_run(kind, tmp_path):
    outcome = await Sandbox(kind, folder=tmp_path / "work").run("# filename: ../out.py\nprint('ran')")
    assert not outcome.ok and outcome.output.startswith("'../out.py' is outside the work folder")
    assert [path.name for path in tmp_path.rglob("*")] == ["work"]


@isolated
async def test_code_reads_and_writes_its_own_folder_and_nothing_beside_it(kind, tmp_path):
    (tmp_path / "secret.txt").write_text("hunter2")
    sandbox = Sandbox(kind, folder=tmp_path / "work")
    (tmp_path / "work/link").symlink_to(tmp_path)
    assert (await sandbox.run("open('in.txt', 'w').write('kept')")).ok
    for outside in ("..", tmp_path, "link"):
        assert not (await sandbox.run(f"open('{outside}/out.txt', 'w').write('x')")).ok
        assert "hunter2" not in (await sandbox.run(f"print(open('{outside}/secret.txt').read())")).output
    assert sorted(os.listdir(tmp_path)) == ["secret.txt", "work"]
    assert (tmp_path / "work/in.txt").read_text() == "kept"


@needs_bwrap
async def test_a_server_that_the_host_reaches_is_out_of_reach_in_bubblewrap():
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket\nsocket.create_connection({server.getsockname()}, 10)"
        assert (await Sandbox("host").run(code)).ok
        assert "ConnectionRefusedError" in (await Sandbox("bubblewrap").run(code)).output


@with_processes
async def test_code_sees_only_the_variables_it_was_given(kind, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    outcome = await Sandbox(kind, env={"GIVEN": "yes"}).run("env", "sh")
    assert "GIVEN=yes" in outcome.output and "hunter2" not in outcome.output


@with_processes
@pytest.mark.parametrize("ending", ["timeout", "cancel"])
async def test_a_time_out_or_a_cancel_ends_every_process_and_keeps_the_output(kind, ending, tmp_path):
    code = (
        "import subprocess, time\nprint('step 1')\n"
        "subprocess.Popen(['sleep', '600'], start_new_session=True)\nopen('started', 'w')\ntime.sleep(600)"
    )
    before = set(descendants())
    work = asyncio.create_task(Sandbox(kind, folder=tmp_path, timeout=4 if ending == "timeout" else 600).run(code))
    await until((tmp_path / "started").exists)
    started = set(descendants()) - before
    assert "sleep" in [process.name() for process in started]
    if ending == "timeout":
        outcome = await work
        assert (outcome.timed_out, outcome.ok) == (True, False)
        assert outcome.output == "step 1\nStopped at the time limit of 4 s.\n"
    else:
        work.cancel()
        await asyncio.wait([work])
    await until(lambda: all(map(ended, started)))


@pytest.mark.parametrize("wait", ["while True: pass", "import time\ntime.sleep(600)"])
async def test_monty_keeps_the_output_of_code_that_timed_out(wait):
    before = set(descendants())
    outcome = await Sandbox(timeout=2).run(f"print('step 1')\n{wait}")
    assert outcome.timed_out and outcome.output.startswith("step 1\n")
    await until(lambda: all(map(ended, set(descendants()) - before)))


@isolated
async def test_code_that_never_ends_does_not_outlive_a_killed_program_for_long(kind, tmp_path):
    program = f"import asyncio, sys, folkmoot\nsandbox = folkmoot.Sandbox('{kind}', folder='.', timeout=3)\n"
    program += "asyncio.run(sandbox.run(sys.argv[1]))"
    with running([sys.executable, "-c", program, "open('started', 'w')\nwhile True: pass"], cwd=tmp_path) as owner:
        await until((tmp_path / "started").exists)
        started = psutil.Process(owner.pid).children(recursive=True)
    assert started
    await until(lambda: all(map(ended, started)))


@with_processes
async def test_a_child_left_in_the_background_does_not_hold_up_the_result(kind):
    outcome = await Sandbox(kind).run("sleep 600 &\necho done", "sh")
    assert (outcome.ok, outcome.output) == (True, "done\n")


@everywhere
async def test_long_output_keeps_both_ends(kind):
    mark = uuid.uuid4().hex
    outcome = await Sandbox(kind, max_output=1000).run(f"print('first')\nprint('é' * 500_000)\nprint('{mark}')")
    assert outcome.output.startswith("first\n") and outcome.output.endswith(f"{mark}\n")
    assert "bytes left out" in outcome.output and len(outcome.output.encode()) < 1100


@isolated
async def test_memory_is_limited(kind):
    outcome = await Sandbox(kind, memory_mb=64).run("x = 'a' * 100_000_000")
    assert not outcome.ok and "MemoryError" in outcome.output


@with_processes
async def test_memory_is_counted_over_all_processes(kind):
    script = "for i in 1 2 3; do python -c 'import time; x = b\"a\" * 30_000_000; time.sleep(600)' & done; wait"
    outcome = await Sandbox(kind, memory_mb=64).run(script, "sh")
    assert (outcome.ok, outcome.output) == (False, "Stopped for using more than 64 MB of memory.\n")


@needs_bwrap
async def test_memory_that_forked_workers_share_counts_once():
    script = "import os, time\nx = os.urandom(40_000_000)\nos.fork(), os.fork()\ntime.sleep(1)"
    assert (await Sandbox("bubblewrap", memory_mb=128).run(script)).ok


@needs_bwrap
async def test_the_number_of_processes_is_limited():
    outcome = await Sandbox("bubblewrap").run("for i in $(seq 140); do sleep 600 & done; wait", "sh")
    assert "more than 128 processes" in outcome.output
