"""What the teams are asked. Prompts and parsers are tuned on the `tuning` set, and never on the `held-out` one.

The tasks are easy on purpose: a run should fail because a team didn't work, and not because a model can't do sums.
Most need a fact that only one member has, so that a right answer shows that this member was heard.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    text: str
    expected: tuple[str, ...] = ()  # words and numbers that the answer must hold
    needs: tuple[str, ...] = ()  # the members or tools that must act
    fields: dict[str, object] = field(default_factory=dict)  # of a typed answer
    unwanted: tuple[str, ...] = ()  # wrong answers, which may mention the right one in passing


def _slogan(business, word):
    return Task(f'Write a slogan for {business}. It must have the word "{word}".', (word,))


def _note(question, **facts):
    """`facts` maps each member that is needed to what only it knows."""
    return Task(f"Write a customer a one-sentence note on {question}.", tuple(facts.values()), tuple(facts))


def _ask(text, need, *expected):
    return Task(text, expected, (need,))


def _pick(text, answer, *unwanted):
    return Task(text, (answer,), unwanted=unwanted)


def _booking(text, guest, people, outdoors):
    return Task(text, fields={"guest": guest, "people": people, "outdoors": outdoors})


TUNING = {
    "slogans": [
        _slogan("a bakery", "crust"),
        _slogan("a bicycle shop", "ride"),
        _slogan("a library", "quiet"),
        _slogan("a dentist", "smile"),
        _slogan("a ferry line", "island"),
    ],
    "notes": [
        _note("how many kettles are in stock", stock="37"),
        _note("the price of a lamp", pricing="24"),
        _note("the price of a toaster", pricing="45"),
        _note("how many lamps are in stock, and their price", stock="12", pricing="24"),
        _note("the price of a kettle, and how many are in stock", pricing="19", stock="37"),
    ],
    "calls": [
        _ask("I was charged twice. How long does a refund take?", "billing", "6"),
        _ask("The app shows error E4 and won't start. How do I fix it?", "support", "reinstall"),
        _ask("Which carrier is bringing my parcel?", "shipping", "Postline"),
        _ask("On which day of the month do you send invoices?", "billing", "14"),
        _ask("How many days does delivery take?", "shipping", "3"),
    ],
    "choices": [
        _pick("Agree on a lunch for a vegan guest: steak, lentils or salmon.", "lentils"),
        _pick("Agree on how to get from Paris to New York by tomorrow: train, bicycle or plane.", "plane"),
        _pick("Agree on a day to meet. Monday and Friday are taken, and Tuesday is free.", "Tuesday", "Wednesday"),
        _pick("Agree on the cheapest supplier: Arno at $40, Brill at $25 or Cato at $60.", "Brill"),
        _pick("Agree on what to take for a walk in the rain: sunglasses, an umbrella or a fan.", "umbrella"),
    ],
    "sums": [
        _pick("A box holds 6 eggs. How many eggs are in 7 boxes?", "42"),
        _pick("Mia has 50 stamps and gives away 18. How many are left?", "32"),
        _pick("How many minutes are there in 3 hours?", "180"),
        _pick("Four friends share 36 plums equally. How many does each get?", "9"),
        _pick("A bus has 23 riders, and 14 more get on. How many are there now?", "37"),
    ],
    "bookings": [
        _booking("This is Nora. We'd like a table for 4, outside please.", "Nora", 4, True),
        _booking("Two of us, indoors, under the name Idris.", "Idris", 2, False),
        _booking("Hi, Chen here. Can you seat six on the terrace?", "Chen", 6, True),
        _booking("Book for Pavel: 3 people, and inside, as it's cold.", "Pavel", 3, False),
        _booking("A garden table for eight, please. My name is Amara.", "Amara", 8, True),
    ],
    "tickets": [
        _ask("Please refund order A17. The kettle is the wrong colour.", "refunds", "19"),
        _ask("The lamp in order B22 flickers. Can you repair it?", "repairs"),
        _ask("I want my money back for order B22.", "refunds", "24"),
        _ask("My toaster from order C31 won't heat. Please fix it.", "repairs"),
        _ask("I don't need order C31 after all, so I'd like a refund.", "refunds", "45"),
    ],
}

HELD_OUT = {
    "slogans": [
        _slogan("a florist", "bloom"),
        _slogan("a gym", "strong"),
        _slogan("a tea house", "leaf"),
        _slogan("a locksmith", "safe"),
        _slogan("a night train", "dream"),
    ],
    "notes": [
        _note("what a fan costs", pricing="31"),
        _note("how many toasters we have left", stock="58"),
        _note("the number of fans in the warehouse", stock="76"),
        _note("what a toaster costs, and how many we have", pricing="45", stock="58"),
        _note("how many fans we have, and what one costs", stock="76", pricing="31"),
    ],
    "calls": [
        _ask("I forgot my password. What now?", "support", "reset"),
        _ask("What is the fee if I pay my bill late?", "billing", "8"),
        _ask("Who delivers your packages?", "shipping", "Postline"),
        _ask("My screen says E4. Help!", "support", "reinstall"),
        _ask("When will my money come back after a refund?", "billing", "6"),
    ],
    "choices": [
        _pick("Agree on a room for 30 people: Oak seats 10, Elm seats 40 and Ash seats 20.", "Elm"),
        _pick("Agree on a drink for a child's party: whisky, juice or espresso.", "juice"),
        _pick("Agree on the fastest courier: Dash takes 5 days, Zip takes 1 and Plod takes 9.", "Zip"),
        _pick("Agree on a tool to drive a nail: a saw, a brush or a hammer.", "hammer"),
        _pick("Agree on a month to ski in the Alps: July, January or August.", "January"),
    ],
    "sums": [
        _pick("A shelf holds 8 books. How many books are on 9 shelves?", "72"),
        _pick("A rope of 90 metres loses 35. How many metres are left?", "55"),
        _pick("How many days are there in 4 weeks?", "28"),
        _pick("Five pens cost $60 in all. How many dollars is one?", "12"),
        _pick("Tom reads 27 pages, then 16 more. How many has he read?", "43"),
    ],
    "bookings": [
        _booking("Five for dinner in the dining room, not outside. The name is Yusuf.", "Yusuf", 5, False),
        _booking("It's Greta. Just me, out on the patio.", "Greta", 1, True),
        _booking("Could Omar have an indoor table for 7?", "Omar", 7, False),
        _booking("We are ten and want to sit in the open air. Ask for Lucia.", "Lucia", 10, True),
        _booking("Reservation for Kofi, party of 2, inside.", "Kofi", 2, False),
    ],
    "tickets": [
        _ask("Order D48, a fan, rattles. Could someone mend it?", "repairs"),
        _ask("Give me a refund on D48, please.", "refunds", "31"),
        _ask("The kettle in order A17 leaks, and I'd like it repaired.", "repairs"),
        _ask("I'm returning order A17. Pay me back, please.", "refunds", "19"),
        _ask("Order B22 arrived too late to be of use. Refund it.", "refunds", "24"),
    ],
}

SETS = {"tuning": TUNING, "held-out": HELD_OUT}
