"""max_consecutive_auto_reply counts per peer."""

from cast import meeting, parrot
from probe import note, said

a, b, c = parrot("a"), parrot("b", max_consecutive_auto_reply=2), parrot("c")
note("default", [a.max_consecutive_auto_reply(), len(a.initiate_chat(c, message="Go.", silent=True).chat_history)])
note("limited", said(a.initiate_chat(b, message="Go.").chat_history))
b.update_max_consecutive_auto_reply(1, c)
note("per peer", [len(peer.initiate_chat(b, message="Go.").chat_history) for peer in (a, c)])
b.update_max_consecutive_auto_reply(0)
note("zero", [len(c.initiate_chat(b, message="Go.").chat_history), b.max_consecutive_auto_reply(c)])
meeting("in a group", [a, parrot("d", max_consecutive_auto_reply=1), c], speaker_selection_method="round_robin")
