"""Input far past each limit, in a process with little memory and CPU time. Team files are tried in tests/cli."""

import subprocess
import sys

import pytest

PRELUDE = """
import asyncio, resource
resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from folkmoot import Actor, ActorId, Agent, Chat, FolkmootError, Human, Runtime, handler
from folkmoot.testing import ScriptedModel, call
"""

CASES = {
    "members": ("Chat([Human('me')] * 10_000_000)", "at most 1,000 members"),
    "the most members": (
        "model = ScriptedModel(lambda request: 'Hi.')\n"
        "print(Chat([Agent(f'a{n}', model) for n in range(1000)], max_rounds=1).run_sync('Go.').stop.reason)",
        "max_rounds",
    ),
    "delegation": (
        "async def again() -> str: return (await agent.run('Go.')).output\n"
        "agent = Agent('a', ScriptedModel(lambda request: call('again')), tools=[again])\n"
        "agent.run_sync('Go.')",
        "max_depth",
    ),
    "tool rounds and results": (
        "def dump() -> str: return 'x' * 100_000_000\n"
        "Agent('a', ScriptedModel(lambda request: call('dump')), tools=[dump]).run_sync('Go.')",
        "max_tool_rounds",
    ),
    "actor message": (
        "class Echo(Actor):\n"
        "    @handler\n"
        "    async def echo(self, text: str) -> str: return text\n"
        "async def main():\n"
        "    async with Runtime() as runtime:\n"
        "        await runtime.register('echo', Echo)\n"
        "        await runtime.send('x' * 150_000_000, ActorId('echo'))\n"
        "asyncio.run(main())",
        "max_message_bytes",
    ),
    "HTTP body": (
        "import httpx\n"
        "from folkmoot.server import create_app\n"
        "async def endless():\n"
        "    while True: yield b' ' * 1_000_000\n"
        "async def main():\n"
        "    transport = httpx.ASGITransport(create_app([], store='runs.db'))\n"
        "    headers = {'Content-Type': 'application/json'}\n"
        "    async with httpx.AsyncClient(transport=transport, headers=headers) as client:\n"
        "        print((await client.post('http://localhost/api/runs', content=endless())).status_code)\n"
        "asyncio.run(main())",
        "413",
    ),
}


@pytest.mark.parametrize("limit", CASES)
def test_a_limit_holds_within_little_memory_and_time(limit, tmp_path):
    code, expected = CASES[limit]
    program = f"{PRELUDE}\ntry:\n    exec({code!r})\nexcept FolkmootError as error:\n    print(error)"

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)

    assert expected in done.stdout, done.stderr
