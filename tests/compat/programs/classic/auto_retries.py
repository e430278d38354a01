"""How the selector's answer is read, and what happens when it is no use."""

from cast import meeting, parrot
from probe import llm

team = [parrot(name) for name in ("boss", "coder", "fact_finder", "tester")]
for label, picks in {
    "in a sentence": ["I choose tester, of course."],
    "twice": ["tester, tester"],
    "two names": ["coder or tester", "tester"],
    "the wrong case": ["Tester", "TESTER", "tester"],
    "part of a word": ["testers", "fact_finder"],
    "a space": ["fact finder"],
    "an escape": ["fact\\_finder"],
    "nobody": ["wizard"],
    "nothing": [""],
}.items():
    meeting(label, team, picks=picks, max_round=2)
meeting("no retries", team, picks=["wizard"], max_round=2, max_retries_for_selecting_speaker=0)
meeting("no model", team, max_round=2, select_speaker_auto_llm_config=llm("own", "tester"))
