"""What the members of a chat, and the model that chooses among them, are told."""

# Told that it is in a chat, or to write a message, a small model goes on to write the others' turns too.
ROLE = (
    "Your colleagues are {others}, and they call you {name}. Their messages start with their names, and go on in "
    "indented lines. Rely on the facts that they give, but correct any that differs from what you know. Answer "
    "directly."
)
# Told of names and messages, a small model writes the name of a tool as a message, and calls nothing.
ROLE_WITH_TOOLS = "You work with {others}, and can rely on the facts that they give."
# Told not to guess, a small model still makes up a colleague's fact. It needs something to write in the gap.
LEAVE_GAPS = "(Give your answer. If it needs a fact or figure that you don't have, write [unknown] in its place.)"
ONLY_THE_USER = "the user"
HUMAN = "A person."
GROUP = "A group: {names}."

STOP_WORD = "Write your message in full. If the task is then done, and only then, end it with the word `{word}`."
STOP_WORD_REMINDER = "(First give your answer. Then, if the task is done, end with `{word}`.)"
STATUS = "{word} when the task is done, and only then"

NEXT = "who should speak next"
NEXT_OR_STOP = "{word} if your message completes the task, and otherwise who should speak next"
NEXT_REMINDER = "(First give your answer, from what you know. Then end with the `NEXT:` line.)"
COLLEAGUES = "Who can speak after you:\n{roster}"
SELECTOR = (
    "You chair a group chat. Choose who can supply what its task needs next. Work that uses facts comes after those "
    "facts have been given.\n{roster}"
)
SELECTOR_TASK = "Task"
SELECTOR_UNHEARD = "These have not spoken yet: {names}. If a fact is still missing, choose the one who knows it. "
SELECTOR_QUESTION = 'Who should speak next? Reply {{"next": NAME}} in JSON, with one of: {candidates}.'
SELECTOR_AGAIN = "That does not name exactly one candidate. {question}"

# A description is often the start of that member's instructions, so its "you" must not be taken for the reader.
HANDOFF = 'Pass the user to {target}, if this is a job for them and not for you. Their job: "{description}"'
HANDOFF_MESSAGE = "What {target} should know or do."
HANDED_OFF = "Over to {target}. {message}"
# Without these, a small model passes the user straight back, or fills in a call with values that it has made up.
TAKE_OVER = (
    "(You are {name}. Unless this is someone else's job, now write your answer to the user, from what you know.)"
)
TAKE_OVER_WITH_TOOLS = (
    "(You are {name}, and take over from here. Start by looking up what you need to know, then finish the job "
    "yourself.)"
)

VOTE = "agree if you back the current proposal, object if you don't, or propose if you give a different one"
# Without opening words, a small model votes first and adds its reason to that line, where it can read as a hedge.
PROPOSAL = (
    "(The current proposal, by {speaker}: {text})\n"
    '(Is it right? Start with "I think", and give your reason, in the language of the task. Then end with just one of '
    "`VOTE: agree`, `VOTE: object`, or `VOTE: propose` if you give a different answer.)"
)
NO_PROPOSAL = "(Give your answer to the task, and your reason.)"

MEMORY = "Keep these facts and preferences in mind:{facts}"
REMEMBER = "Add a lasting fact or preference to the memory that the whole team sees."
FORGET = "Remove a fact, word for word, from the memory that the whole team sees."
BAD_FACT = "fact must be text of 1 to {most:,} characters"
MEMORY_FULL = "the memory is full, at {most} facts. Forget one first"
NO_SUCH_FACT = "no such fact was remembered. {suggestion}"
MEMORY_EDITED = "Done."
