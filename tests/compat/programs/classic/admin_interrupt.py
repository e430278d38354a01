"""Ctrl-C during a turn gives the admin the floor."""

from autogen import Agent
from cast import meeting, parrot


def interrupt(*args, **kwargs):
    raise KeyboardInterrupt


slow = parrot("slow")
slow.register_reply(Agent, interrupt)
meeting("the admin speaks", [parrot("a"), slow, parrot("Admin")], max_round=3, speaker_selection_method="round_robin")
