"""Whatever events go into a journal come back out, wherever the writer changed."""

import random

import pytest

from folkmoot.events import CallEnded, CallStarted, Recorded, Said
from folkmoot.journal.codec import Codec
from folkmoot.usage import Tokens

LONG = "A text that is long enough to be stored only once, and then referred to."
TEXTS = ["", "ann", "$", "$0", "$$", "$#", LONG, LONG[:50], "$" + LONG, LONG * 1000]
VALUES = [*TEXTS, None, 0, 1, 1.0, True, False, [], [1], [True], {"a": LONG}, {"a": 1}]


def random_event(chance):
    text, other = chance.choices(TEXTS, k=2)
    return chance.choice(
        [
            Said("1", text, other, chance.randrange(3), chance.choice(VALUES)),
            Recorded("1", text, other, chance.choice(VALUES)),
            CallStarted("1", text, other, "f", chance.randrange(3), 9, chance.choice([None, 0.5])),
            CallEnded("1", Tokens(chance.randrange(2)), text=text, native=chance.choice(VALUES)),
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_events_survive_being_stored_by_one_writer_after_another(seed):
    chance, events, rows, blobs = random.Random(seed), [], [], {}
    for _ in range(5):
        codec = Codec()
        codec.blobs = dict(blobs)
        assert repr([codec.decode(row) for row in rows]) == repr(events)  # which tells 1 from 1.0 and True
        added = [random_event(chance) for _ in range(40)]
        events += added
        rows += map(codec.encode, added)
        blobs |= codec.blobs


def test_an_entry_stores_only_how_it_differs_from_the_speakers_first():
    codec = Codec()
    said = [Said("1", "ann", "Hello.", 1), Said("2", "bob", "Hi.", 2), Said("3", "ann", "Goodbye.", 3)]

    assert [codec.encode(event).data for event in said][2] == '[0,6,"Goodbye.",3]'
