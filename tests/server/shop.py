"""A shop's teams and callers, for driving a server as its customers and staff would."""

import asyncio
from dataclasses import dataclass

from folkmoot import Agent, Context, tool
from folkmoot.server import Caller, create_app
from folkmoot.testing import ScriptedModel, call
from tests.server.serving import hosted


@dataclass(frozen=True)
class Account:
    name: str


def caller_named(name, **settings):
    return Caller(name, deps=Account(name), staff=name == "staff", approves=name == "owner", **settings)


def by_bearer(request):
    """A caller's token is its name."""
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    return caller_named(name) if name in ("alice", "bob", "owner", "staff") else None


def as_(name):
    return {"Authorization": f"Bearer {name}"}


class Clerk(ScriptedModel):
    """Asks for each refund that it is asked for, and otherwise repeats all that it has been told.

    It streams the first word of a reply, and the rest once it is not `held`.
    """

    def __init__(self):
        super().__init__(self._script, price=(1, 2))
        self.held = False

    def _script(self, request):
        last = request.items[-1]
        if request.tools and last.role == "user" and "refund" in last.text:
            return [call("refund", amount=80 + n) for n in range(last.text.count("refund"))]
        if last.role == "tool":
            return f"Result: {last.text}"
        return "Heard: " + " | ".join(item.text for item in request.items if item.role != "assistant")

    async def complete(self, request, on_text=None):
        reply = await super().complete(request)
        first, space, rest = reply.text.partition(" ")
        if on_text:
            on_text(first + space)
        while self.held:
            await asyncio.sleep(0.01)
        if on_text:
            on_text(rest)
        return reply


class Shop:
    """`echo` has no tools, and `desk` can refund. `refunds` has each that was paid, with whose account it went to."""

    def __init__(self, store, servers):
        self.store, self.model, self.refunds, self._servers = store, Clerk(), [], servers

        @tool(needs_approval=True)
        def refund(amount: int, context: Context) -> str:
            self.refunds.append((getattr(context.deps, "name", None), amount))
            return f"Paid {amount}."

        self.refund = refund
        self.teams = [Agent("echo", self.model, description="Repeats."), Agent("desk", self.model, tools=[refund])]

    def open(self, *more_teams, **options):
        """Start a server, and give its client."""
        self._settings = more_teams, options
        self.app = create_app([*self.teams, *more_teams], store=self.store, **options)
        self.client = self._servers.enter_context(hosted(self.app))
        return self.client

    def open_to_callers(self, *more_teams, **options):
        return self.open(*more_teams, **{"caller": by_bearer, "caller_by_id": caller_named} | options)

    def restart(self):
        self._servers.close()
        more_teams, options = self._settings
        return self.open(*more_teams, **options)

    def runs(self, name="staff"):
        return self.client.get("api/runs", headers=as_(name)).json()["runs"]

    def statuses(self):
        return [run["status"] for run in self.runs()]

    def approve(self):
        """As staff, approve what the latest run waits for."""
        run = self.client.get(f"api/runs/{self.runs()[0]['id']}", headers=as_("staff")).json()
        answers = {question["id"]: "yes" for question in run["pending"]}
        response = self.client.post(f"api/runs/{run['id']}/answer", json={"answers": answers}, headers=as_("staff"))
        assert response.status_code == 202, response.text
