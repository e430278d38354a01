"""An approval loop as a graph: a writer redrafts a notice until you say yes.

    python examples/ladder/approval.py

At a terminal it asks you. Anywhere else it pauses, and prints the command that answers it.
"""

import operator
import os
import sys
from dataclasses import dataclass, field
from typing import Annotated

from folkmoot import END, Agent, Budget, Graph, InputNeeded

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")


@dataclass
class Notice:
    subject: str
    draft: str = ""
    approved: bool = False
    feedback: Annotated[list[str], operator.add] = field(default_factory=list)


def brief(notice: Notice) -> str:
    if not notice.draft:
        return notice.subject
    return f"{notice.subject}\nYour last draft: {notice.draft}\nChange it so: {'; '.join(notice.feedback)}"


def is_approved(notice: Notice) -> bool:
    return notice.approved


writer = Agent("writer", MODEL, instructions="Write a friendly notice of two sentences for an office.")
graph = Graph(
    Notice,
    nodes={
        "write": Graph.ask(writer, brief, into="draft"),
        "review": Graph.approval("{draft}\nSay yes, or what to change.", into="approved", feedback="feedback"),
    },
    edges={"write": "review", "review": {END: is_approved, "write": True}},
    max_steps=20,
)

if __name__ == "__main__":
    run_id, answers = (sys.argv[1], {sys.argv[2]: " ".join(sys.argv[3:])}) if sys.argv[3:] else (None, None)
    try:
        result = graph.run_sync(
            Notice("The lift is out of order on Friday."),
            budget=Budget(requests=10),
            store="approval.db",
            run_id=run_id,
            answers=answers,
        )
    except InputNeeded as paused:
        (question,) = paused.result.pending
        print(f"{question.prompt}\n\npython {sys.argv[0]} {paused.result.run_id} {question.id} yes")
        sys.exit(3)
    print("Approved:" if result.output.approved else "Not approved:", result.output.draft)
