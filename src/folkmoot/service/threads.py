"""One caller's conversations, each read as a thread, a page of its runs at a time."""

from __future__ import annotations

from dataclasses import dataclass

from folkmoot.errors import RunLocked
from folkmoot.journal.past import Past
from folkmoot.messages import Message
from folkmoot.run.deletion import delete_runs
from folkmoot.service.callers import Access
from folkmoot.service.refusals import Refused
from folkmoot.service.service import Service
from folkmoot.store import RunFilter, RunInfo, conversations
from folkmoot.store.conversations import Overview, StoredConversation
from folkmoot.store.sql import SPAN


@dataclass(frozen=True, slots=True)
class Exchange:
    """One run of a conversation, and the messages that it has left there. They are None until it has stopped."""

    run: RunInfo
    messages: list[Message] | None


class Threads:
    """Each id that comes in is read as the caller's own."""

    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._store, self._access = service, service.store, access

    async def latest(self, limit: int) -> list[tuple[RunInfo, Overview]]:
        """Each conversation's latest run, and what all of its runs come to. The one last written in comes first."""
        runs = await conversations.latest_runs(self._store, self._access.only_caller, limit)
        overviews = await conversations.overviews(self._store, [str(run.tags.conversation_id) for run in runs])
        found = [(run, overviews.get(str(run.tags.conversation_id))) for run in runs]
        return [(await self._service.logs.listed(run), overview) for run, overview in found if overview]

    async def overview(self, conversation_id: str) -> Overview:
        """What the conversation's runs come to."""
        where = self._filter(conversation_id)
        stored_id = str(where.conversation_id)
        is_visible = await self._store.runs(where, limit=1)
        found = await conversations.overviews(self._store, [stored_id]) if is_visible else {}
        if not found:
            raise Refused("not_found", f'There is no conversation "{conversation_id}".')
        return found[stored_id]

    async def page(self, conversation_id: str, *, before: RunInfo | None, limit: int) -> list[Exchange]:
        """The last of its runs, or of those `before` one, oldest first."""
        where = self._filter(conversation_id)
        runs = await self._store.runs(where, before=before.key if before else SPAN, limit=limit)
        stopped = [run.id for run in runs if run.status != "running"]
        parts = await StoredConversation(self._store, str(where.conversation_id)).parts_of(stopped)
        left = {part.run_id: Past.load([part.data]).messages for part in parts if part.data}
        return [Exchange(await self._service.logs.listed(run), left.get(run.id)) for run in reversed(runs)]

    def may_write_in(self, conversation_id: str) -> bool:
        """Staff read a caller's conversation, and may not speak in that caller's name."""
        return not (self._access.is_staff and conversation_id.startswith("@"))

    async def delete(self, conversation_id: str) -> None:
        """Remove a conversation, its runs and their forks for good."""
        await self.overview(conversation_id)
        where = self._filter(conversation_id)
        for run in await self._store.runs(where, limit=1):
            await self._service.runner.settle(run.id)
        try:
            await delete_runs(self._store, where)
        except RunLocked:
            raise Refused("conflict", "One of its runs, or a fork of one, is running. Cancel that first.") from None
        self._service.logs.forget()

    def _filter(self, conversation_id: str) -> RunFilter:
        stored_id = self._access.stored_id(conversation_id, "conversation")
        return RunFilter(conversation_id=stored_id, caller=self._access.only_caller)
