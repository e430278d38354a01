"""max_round counts messages; max_turns counts round trips."""

from cast import bot, meeting, parrot
from probe import note, said

a, b, c = parrot("a"), bot("b", "Hm."), bot("c", "Ha.")
for rounds in (1, 2, 5):
    meeting(f"{rounds} rounds", [a, b, c], max_round=rounds, speaker_selection_method="round_robin")
for turns in (1, 3):
    note(f"{turns} turns", said(b.initiate_chat(c, message="#hello", max_turns=turns).chat_history))
note("kept history", said(b.initiate_chat(c, message="#again", max_turns=1, clear_history=False).chat_history))
note("the recipient ends it", said(b.initiate_chat(bot("d", "TERMINATE"), message="Hi.", max_turns=3).chat_history))
note("the sender ends it", said(bot("e", "TERMINATE").initiate_chat(c, message="Hi.", max_turns=4).chat_history))
