"""Asking the member who opens the work to mark the facts that it lacks, so that a colleague supplies them."""

from __future__ import annotations

from folkmoot.chat.state import ChatState
from folkmoot.members.turn import Briefing
from folkmoot.prompts import chat as wording


def ask_for_gaps(state: ChatState, name: str, briefing: Briefing) -> None:
    """Ask only if `name` opens the work, for colleagues to finish. Later speakers would only copy the gaps."""
    group = state.group
    opens_the_work = not state.answers and group.opening == "in_turn"
    gives_the_answer = name == group.answer_by or bool(briefing.stop_word) or group.turn_limit == 1
    if gives_the_answer or not opens_the_work:
        return
    if any(other != name and group.members[other].has_a_say for other in group.transitions.followers(name)):
        briefing.reminder = wording.LEAVE_GAPS
