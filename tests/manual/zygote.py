"""Stands in for `python` and `folkmoot`, so that a page's commands don't each spend seconds importing the SDKs.

`zygote.py serve SOCKET` imports them once, and forks for each command. `zygote.py ask SOCKET COMMAND...` is what the
shell runs: it hands over its arguments, folder, environment and standard streams, and exits as that fork does.
"""

import json
import os
import socket
import sys

_SLOW_IMPORTS = ["aiohttp", "click", "jsonschema", "openai.resources", "pypdf", "rich.markdown", "rich.table", "yaml"]


def ask(path, command):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([command, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        sys.exit(int(server.makefile().readline()))


def serve(path):
    """Returns only in a fork, which by then has the asker's surroundings, with the command that it is to run."""
    import gc
    from importlib import import_module

    for name in _SLOW_IMPORTS:
        import_module(name)
    import_module("genai_prices.data_snapshot").get_snapshot()
    gc.freeze()
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        print("Ready.", flush=True)
        while True:
            with listener.accept()[0] as asker:
                _, streams, _, _ = socket.recv_fds(asker, 1, 3)
                command, folder, environment = json.loads(asker.makefile().readline())
                child = os.fork()
                for number, stream in enumerate(streams):
                    if not child:
                        os.dup2(stream, number)
                    os.close(stream)
                if not child:
                    os.chdir(folder)
                    os.environ.clear()
                    os.environ.update(environment)
                    return command
                asker.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def run(command):
    import runpy

    match command:
        case ["folkmoot", *_]:
            from folkmoot.cli import main

            del sys.path[0]
            sys.argv = command
            main(prog_name="folkmoot")
        case ["python", "-m", module, *arguments]:
            sys.argv, sys.path[0] = [module, *arguments], os.getcwd()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["python", script, *arguments]:
            sys.argv, sys.path[0] = [script, *arguments], os.getcwd()
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    role, path, *command = sys.argv[1:]
    if role == "ask":
        ask(path, command)
    else:
        run(serve(path))
