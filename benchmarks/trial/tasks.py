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
        _slogan("a bookshop", "page"),
        _slogan("a swimming pool", "splash"),
        _slogan("a cheese stall", "ripe"),
        _slogan("a removal firm", "home"),
        _slogan("an optician", "clear"),
    ],
    "notes": [
        _note("what we charge for a kettle", pricing="19"),
        _note("how many lamps we can supply today", stock="12"),
        _note("our current stock of toasters", stock="58"),
        _note("the cost of a fan, and the number available", pricing="31", stock="76"),
        _note("the number of toasters on hand, and what we charge for one", stock="58", pricing="45"),
    ],
    "calls": [
        _ask("I can't sign in, as I've lost my password. What should I do?", "support", "reset"),
        _ask("I missed a payment. How much extra will it cost me?", "billing", "8"),
        _ask("What is the name of your delivery company?", "shipping", "Postline"),
        _ask("How long will my parcel take to arrive?", "shipping", "3"),
        _ask("What date should I expect my monthly invoice?", "billing", "14"),
    ],
    "choices": [
        _pick("Agree on the lightest tent: Fell weighs 3 kg, Moor weighs 1 kg and Tarn weighs 5 kg.", "Moor"),
        _pick("Agree on a pet for a small flat: a horse, a hamster or a cow.", "hamster"),
        _pick("Agree on footwear for a muddy hike: slippers, boots or sandals.", "boots"),
        _pick("Agree on the best-rated hotel: Lark has 2 stars, Wren has 3 and Heron has 5.", "Heron"),
        _pick("Agree on where to keep ice cream: the oven, the cupboard or the freezer.", "freezer"),
    ],
    "sums": [
        _pick("A crate holds 12 bottles. How many bottles are in 4 crates?", "48"),
        _pick("A tank has 70 litres, and 26 leak out. How many litres are left?", "44"),
        _pick("How many months are there in 5 years?", "60"),
        _pick("Eight tickets cost $56 in all. How many dollars is one?", "7"),
        _pick("Lena plants 34 bulbs, then 19 more. How many has she planted?", "53"),
    ],
    "bookings": [
        _booking("Sofia speaking. Nine of us, and we'd love to eat outdoors.", "Sofia", 9, True),
        _booking("A table indoors for four, please, for Tariq.", "Tariq", 4, False),
        _booking("Put down Mei, with 3 seats out in the courtyard.", "Mei", 3, True),
        _booking("It's raining, so inside, please. We are six. I'm Bruno.", "Bruno", 6, False),
        _booking("Can Anika get a table for two under the open sky?", "Anika", 2, True),
    ],
    "tickets": [
        _ask("The fan from order D48 has stopped turning. Please repair it.", "repairs"),
        _ask("Cancel order C31 and refund me.", "refunds", "45"),
        _ask("The switch on my lamp, order B22, is broken. Can it be fixed?", "repairs"),
        _ask("Order D48 was a mistake. Can I have a refund?", "refunds", "31"),
        _ask("I'd like my money back on the kettle, order A17.", "refunds", "19"),
    ],
}

SETS = {"tuning": TUNING, "held-out": HELD_OUT}
