"""Runs the programs under programs/ against one scripted server, on the real AutoGen packages or on folkmoot.

`python -m tests.compat.compare` installs each real package in an environment of its own, records what the programs
do there, and compares folkmoot with that. The tests compare folkmoot with the committed recordings alone.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.programs import TOOLS

HERE = Path(__file__).parent

# For each folder of programs, the real packages by version. The first that runs a program wins a conflict.
SUITES = {
    "classic": {"0.2.40": ["autogen-agentchat[groq,ollama]==0.2.40"], "0.14.1": ["autogen[openai]==0.14.1"]},
    "core": {"0.7.5": ["autogen-core==0.7.5", "autogen-ext[openai,grpc]==0.7.5"]},
}
SETTINGS = ("temperature", "top_p", "seed", "stop", "tool_choice")  # recorded where a request has them
TRANSCRIPT = re.compile(r"\S+ \(to \S+\):|Next speaker: \S+")


class Scripted(BaseHTTPRequestHandler):
    """Chat Completions at /LABEL, scripted through /LABEL/script. /calls hands over the log of requests."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        label, _, action = self.path[1:].partition("/")
        if label == "calls":
            log, self.server.log = self.server.log, []
            return self.answer(200, log)
        if action == "script":
            self.server.scripts[label] = body
            return self.answer(200, None)
        self.server.log.append(describe(label, body))
        script = self.server.scripts[label]
        reply = script.pop(0) if len(script) > 1 else script[0]
        if isinstance(reply, int):
            return self.answer(reply, {"error": {"message": "Scripted failure.", "type": "scripted", "code": None}})
        if (
            isinstance(reply, dict) and "function_call" in reply and "tools" in body
        ):  # answer in the style that was asked
            reply = {"tool_calls": [{"id": "call_0", "type": "function", "function": reply["function_call"]}]}
        message = {"role": "assistant", "content": None, **(reply if isinstance(reply, dict) else {"content": reply})}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self.answer(200, {**head, "choices": [choice], "usage": usage})
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        chunks = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        return self.send(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]))

    def answer(self, status, value):
        self.send(status, "application/json", json.dumps(value))

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def describe(label, body):
    """A request in one line: who was asked, the tags they were shown, and the tools and settings that came along."""
    tags = re.findall(r"#\w+", json.dumps([message.get("content") for message in body["messages"]]))
    tools = [tool["function"] for tool in body.get("tools", ())] + body.get("functions", [])
    settings = [f"{key}={body[key]}" for key in SETTINGS if key in body]
    return " ".join([label, *tags, *(f"{tool['name']}()" for tool in tools), *settings])


@contextmanager
def scripted_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.scripts, server.log = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def observe(command, program):
    """Run a program in an empty folder. Returns each note's value, with the calls and headings that led up to it."""
    with scripted_server() as url, tempfile.TemporaryDirectory() as folder:
        environment = {
            **{
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("OPENAI", "AUTOGEN", "FOLKMOOT", "XDG_STATE"))
            },
            "PATH": os.pathsep.join([str(Path(command[0]).parent), os.environ["PATH"], str(TOOLS / "bin")]),
            "HOME": folder,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE / "programs"), os.environ.get("PYTHONPATH")])),
            "PROBE_SERVER": url,
            # The real packages look for an engine even when told not to use one.
            "DOCKER_HOST": f"unix://{folder}/no-engine.sock",
            "NO_COLOR": "1",
        }
        done = subprocess.run(
            [*command, str(program)], cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=300
        )
    if done.returncode:
        raise RuntimeError(f"{program.name} failed under {command[0]}:\n{done.stderr[-3000:]}")
    notes, printed = {}, []
    for line in done.stdout.splitlines():
        if line.startswith("@@ "):
            label, value, calls = json.loads(line[3:])
            assert label not in notes, f"{program.name} has two notes called {label!r}"
            notes[label] = {"value": value, "calls": calls, "printed": " ".join(printed)}
            notes[label] = {key: part for key, part in notes[label].items() if part or key == "value"}
            printed = []
        elif TRANSCRIPT.fullmatch(line):
            printed.append(line.replace("Next speaker: ", "next=").replace(" (to ", ">").removesuffix("):"))
    return notes


def on_folkmoot(program):
    return observe([sys.executable, "-m", "folkmoot.compat"], program)


def programs(suite):
    return sorted((HERE / "programs" / suite).glob("*.py"))


def recording(suite):
    """For each program, the winning version's notes, and then the notes in which other versions differ."""
    path = HERE / "recordings" / f"{suite}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def expected(suite, program):
    return next(iter(recording(suite)[program.stem].values()))


def real_python(suite, version):
    """The interpreter of an environment that has one real package, installed on first use."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "folkmoot" / "autogen" / version
    python = home / "bin" / "python"
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *SUITES[suite][version]], check=True)
        (home / "ready").touch()
    return str(python)


def record(pythons, program):
    """A line such as `# needs: 0.14.1` keeps a program off the versions that lack what it uses."""
    needs = re.search(r"^# needs: (\S+)", program.read_text(), re.MULTILINE)
    runs = {v: observe([python], program) for v, python in pythons.items() if not needs or needs[1] == v}
    winner = next(iter(runs.values()))
    return {
        version: {label: note for label, note in notes.items() if notes is winner or winner.get(label) != note}
        for version, notes in runs.items()
    }


def save(suite, recorded):
    """One note a line, so that a diff can be read."""

    def block(value, depth):
        if depth == 3 or not value:
            return json.dumps(value, ensure_ascii=False)
        lines = [f"{' ' * (depth + 1)}{json.dumps(key)}: {block(part, depth + 1)}" for key, part in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"

    kept = {program.stem: recorded[program.stem] for program in programs(suite) if program.stem in recorded}
    (HERE / "recordings" / f"{suite}.json").write_text(block(kept, 0) + "\n")


def differences(suite, program):
    wanted = expected(suite, program)
    try:
        got = on_folkmoot(program)
    except RuntimeError as error:
        return [str(error)]
    return [
        f"{program.stem}, {label}:\n  real:     {wanted.get(label)}\n  folkmoot: {got.get(label)}"
        for label in {**wanted, **got}
        if wanted.get(label) != got.get(label)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="suites or programs; all by default")
    parser.add_argument("--only", choices=["record", "compare"], help="do one half of the work")
    options = parser.parse_args()
    problems, count = [], 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for suite, versions in SUITES.items():
            chosen = [p for p in programs(suite) if not options.names or {suite, p.stem} & set(options.names)]
            count += len(chosen)
            if chosen and options.only != "compare":
                pythons = {version: real_python(suite, version) for version in versions}
                fresh = pool.map(record, [pythons] * len(chosen), chosen)
                save(suite, recording(suite) | {p.stem: runs for p, runs in zip(chosen, fresh, strict=True)})
            if options.only != "record":
                problems += [line for lines in pool.map(differences, [suite] * len(chosen), chosen) for line in lines]
    print(*problems, f"{count} programs, {len(problems)} differences", sep="\n")
    return 1 if problems or not count else 0


if __name__ == "__main__":
    sys.exit(main())
