"""Noticing that a chat has stopped getting anywhere, without asking a model.

It errs towards letting a chat go on: one new word in a draft is revision, and one request among the thanks is work.
"""

from __future__ import annotations

import re
import unicodedata
from collections import deque
from dataclasses import dataclass, field

from folkmoot.agent.reading import UNSPACED
from folkmoot.chat.novelty import Novelty
from folkmoot.chat.rules import Condition
from folkmoot.chat.state import ChatState, Heard
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

_MOST_REMEMBERED = 24
_PUNCTUATION = r"\s!-/:-@\[-`{-~\u00a1\u00bf\u060c\u061f\u0964\u2000-\u206f\u3000-\u303f"
_TERM = re.compile(rf"[{UNSPACED}]|[^{_PUNCTUATION}{UNSPACED}]+")
_CLAUSE = re.compile(r"[^.,;:!?\n\u060c\u061f\u0964\u2013\u2014\u3001\u3002]+")
_COURTESIES = re.compile(
    r"thank|welcome|pleasure|appreciat|glad|happy to|anytime|any time|no problem|likewise|you too|same to you|goodbye"
    r"|\bbye|take care|cheers|kind words|too kind|kind of you|have a (?:\w+ )?(?:day|one|evening)|best wishes"
    r"|all the best|good luck|feel free|let me know|anything else|here to help|reach out"
    r"|(?:great|good|nice) (?:job|work)|well done|working with you|look(?:ing)? forward|next time|of course"
    r"|gracias|de nada|placer|adiós|igualmente|obrigad|prazer|tchau|merci|de rien|plaisir|au revoir|bonne journée"
    r"|vous en prie|grazie|prego|piacere|arrivederci|dank|gern|bitte schön|tschüss|schönen tag|wiedersehen|graag gedaan"
    r"|\btack|\btakk|kiitos|dzięk|děkuj|köszön|mulțum|teşekkür|rica ederim|terima kasih|sama-sama|cảm ơn|asante|salamat"
    r"|спасибо|благодар|пожалуйста|не за что|взаимно|до свидания|всего доброго|хорошего дня|рада? (?:был|помочь)|дяку"
    r"|ευχαριστ|παρακαλώ|شكر|عفو|السلامة|ممنون|متشکر|תודה|בבקשה|להתראות|धन्यवाद|शुक्रिया|स्वागत|ধন্যবাদ|நன்றி|ขอบคุณ|ยินดี"
    r"|[谢謝]|客[气氣]|再[见見]|辛苦|[荣榮]幸|合作愉快|祝你|祝您|随时|隨時|高[兴興]"
    r"|ありがと|どういたしまして|こちらこそ|お疲れ|よろしく|さようなら|감사|고마|천만에|안녕히|수고"
)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _terms(text: str) -> frozenset[tuple[str, str]]:
    """Pairs of neighbouring words, or of characters where a script has no spaces, so that order counts."""
    terms = ["", *_TERM.findall(text), ""]
    return frozenset(zip(terms, terms[1:], strict=False))  # noqa: RUF007


def _is_courtesy(text: str) -> bool:
    """Whether most of it is thanks, welcomes and goodbyes. A long clause has more to say than that."""
    clauses = [clause.strip() for clause in _CLAUSE.findall(text)]
    polite = sum(len(clause) for clause in clauses if len(clause) <= 80 and _COURTESIES.search(clause))
    return polite >= 0.6 * sum(map(len, clauses)) and not any(map(str.isdigit, text))


@dataclass
class _Watch:
    recent: deque[frozenset[tuple[str, str]]] = field(default_factory=lambda: deque(maxlen=_MOST_REMEMBERED))
    novelty: Novelty = field(default_factory=Novelty)
    idle_turns: int = 0


@dataclass(eq=False)
class Stalled(Condition):
    """Met after `turns` idle turns in a row."""

    turns: int
    reworded: bool = False

    async def open(self, state: ChatState) -> None:
        watch = state.learnt[self] = _Watch()
        if self.reworded:  # restating the task adds nothing either
            watch.novelty.note(_TERM.findall(_folded(state.messages[state.task].text)))

    def hear(self, state: ChatState, heard: Heard) -> None:
        watch: _Watch = state.learnt[self]
        text = _folded(heard.message.text)
        terms = _terms(text)
        # What it says between its courtesies, so that "Thanks!" in front of an old message doesn't make it new.
        substance = " ".join(clause for clause in _CLAUSE.findall(text) if not _is_courtesy(clause))
        core = _terms(substance)
        is_reworded = False
        if self.reworded:
            is_reworded = not watch.novelty.adds(heard.message.speaker, _TERM.findall(substance))
            watch.novelty.note(_TERM.findall(text))
        is_idle = is_reworded or _is_courtesy(text) or terms in watch.recent or core in watch.recent
        watch.idle_turns = watch.idle_turns + 1 if is_idle else 0
        watch.recent.extend({terms, core})

    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        return Stop("stalled") if state.learnt[self].idle_turns >= max(self.turns, len(state.group.members)) else None
