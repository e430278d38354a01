"""A remark on the line of an `agree`: a harmless one leaves it standing, and any hedge makes it an abstention."""

import random

import pytest

from folkmoot.chat.votes import read_vote

HARMLESS = [
    "It is good, as it's not already booked",
    "It is best because the others are not free",
    "That day is free, not clashing with any",
    "It suits us all, without conflicts",
    "No objections",
    "It is a good day, minimizing scheduling conflicts",
    "It fixes the issue",
    "The answer to the problem is 42",
    "It is best because it costs $1,200 and needs no permit",
    "Lentils are best, providing iron",
    "It suits wet conditions",
    "It is dry, unlike a fan, which is not",
    "It is the only vegan dish",
    "Lentils are the only vegan option",
    "It is vegan, as a and c suggest",
    "The prices provided by a are right",
    "It fits the facts provided",
    "It fits the provided facts",
]
HEDGES = [
    "The only problem is the price",
    "The price is the only sticking point",
    "One drawback is the price",
    "It is good, providing Ann books the room",
    "It is good, providing funding continues",
    "It is good, providing a good room exists",
    "It is fine provided, of course, that it is cheap",
    "It is the best provided in the end we save",
    "Unlike Ann, I am not sure it works",
    "Unlike Ann I doubt the plan, which is not cheap",
    "I have one condition, that it is cheap",
    "It works in certain conditions",
    "It is good, weather conditions permitting",
    "It will do as soon as Ann signs",
    "That depends on the price",
    "Ann suggests the bus and I strongly suggest it too",
    "It is good, as we suggest the bus",
    "Since it is quick, it might do",
    "It will do because it is quick and I still prefer the bus",
    "It is good, not without reservations",
    "I am worried about the price",
    "No objections other than cost",
    "No issues with the date, the price is high",
    "No doubt the bus is better",
    "No problem, pero solo si es barato",
    "This reduces my concerns somewhat",
    "I accept under the stated conditions: Ann signs and the price drops",
    "I accept the proposal provided earlier bookings are cancelled",
    "I back the plan provided by Friday we have the funds",
    "It is good, providing approval from the board",
    "The price is steep, it's the only sticking point",
    "The only sensible choice is Wednesday",
    "Unlike Ann I think this is a plan which does not work",
    "Right idea, wrong day",
    "Barely suitable",
    "I am doubtful that it works",
    "It is fine, on the understanding that Ann signs",
    "It is good, albeit expensive",
    "It will do because it is quick - not sure about the price",
    "It will do because it is quick (still not sure it is safe)",
]


@pytest.mark.parametrize("remark", HARMLESS)
def test_a_harmless_use_of_a_hedging_word_is_agreement(remark):
    assert read_vote(f"agree. {remark}.") == ("agree", f"{remark}.")


@pytest.mark.parametrize("remark", HEDGES)
def test_a_hedge_is_no_agreement(remark):
    assert read_vote(f"agree. {remark}.")[0] is None


def test_no_harmless_phrase_hides_a_hedge_beside_it():
    chance = random.Random(16)
    for _ in range(2000):
        clauses = [chance.choice(HEDGES), *chance.sample(HARMLESS, chance.randint(1, 3))]
        chance.shuffle(clauses)
        remark = chance.choice([". ", "; ", "! ", ", ", ", and "]).join(clauses)
        remark = chance.choice([str, str.lower, str.upper])(remark)

        assert read_vote(f"agree, {remark}")[0] is None, remark
