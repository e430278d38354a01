"""AutoGen's own exceptions, under the names of both versions."""


class AgentNameConflict(Exception):
    """Two agents have the name that was asked for."""


class InvalidCarryOverType(Exception):
    """A carryover is neither text nor a list."""


class NoEligibleSpeaker(Exception):
    """Nobody may speak next. It ends a group chat."""


class SenderRequired(Exception):
    """A trigger names a sender, and there is none."""


class UndefinedNextAgent(Exception):
    """The candidates for the next turn are not all in the group."""


AgentNameConflictError = AgentNameConflict
InvalidCarryOverTypeError = InvalidCarryOverType
NoEligibleSpeakerError = NoEligibleSpeaker
SenderRequiredError = SenderRequired
UndefinedNextAgentError = UndefinedNextAgent
