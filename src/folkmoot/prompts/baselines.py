"""What `folkmoot compare` tells the baselines that it sets a team beside.

A baseline is an ordinary agent, so these are stored as its instructions and its task. Rewording them stops a
comparison that is halfway.
"""

from collections.abc import Iterable

ANSWER_LABEL = "ANSWER"


def single_agent(roles: Iterable[tuple[str, object]], facts: Iterable[str]) -> str:
    """The instructions of one agent that stands in for a team, given each member's name and instructions."""
    notes = ["Do the whole task yourself, and reply with the final answer. A team would share it like this:"]
    notes += [f"- {name}: {instructions}" for name, instructions in roles]
    notes += [f"Keep in mind: {fact}" for fact in facts]
    return "\n".join(notes)


def with_answer_line(task: str) -> str:
    """The task of a voter, whose answer must be short enough to match another's."""
    return f'{task}\n\nEnd with a line that has "{ANSWER_LABEL}:" and then only the answer.'
