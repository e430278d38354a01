"""The errors of `autogen_core`."""


class CantHandleException(Exception):
    """A handler or subscription was given something that it does not take."""


class UndeliverableException(Exception):
    """A message can't reach its recipient."""


class MessageDroppedException(Exception):
    """An intervention handler dropped the message or its reply."""


class NotAccessibleError(Exception):
    """The object is in another process."""
