"""What the members of a chat, and the model that chooses among them, are told."""

ROLE = (
    "You are {name}, in a group chat with {others}. Their messages start with their names, and go on in indented "
    "lines. Write only your own next message, with no name in front."
)
TOOLS_FIRST = "If the task needs one of your tools, call it before you write: words alone do nothing."
ONLY_THE_USER = "the user"
HUMAN = "A person."
GROUP = "A group: {names}."

STOP_WORD = "First write your message in full. If the task is then done, and only then, add {word} after it."
STATUS = "{word} when the task is done, and only then"

NEXT = "who should speak next"
NEXT_OR_STOP = "{word} if your message completes the task, and otherwise who should speak next"
COLLEAGUES = "Who can speak after you:\n{roster}"
SELECTOR = (
    "You chair a group chat. Choose who can supply what its task needs next. Work that uses facts comes after those "
    "facts have been given.\n{roster}"
)
SELECTOR_TASK = "Task"
SELECTOR_QUESTION = 'Who should speak next? Reply {{"next": NAME}} in JSON, with one of: {candidates}.'
SELECTOR_AGAIN = "That does not name exactly one candidate. {question}"

HANDOFF = "End your turn and pass the floor to {target}. {description}"
HANDOFF_MESSAGE = "What {target} should know or do."
HANDED_OFF = "Over to {target}. {message}"

VOTE = "agree if you back the current proposal, object if you don't, or propose if you give a different one"
PROPOSAL = (
    "(The current proposal, by {speaker}: {text})\n"
    "(Give your view, then a last line: VOTE: agree, VOTE: object or VOTE: propose.)"
)
NO_PROPOSAL = "(There is no proposal yet. Make one.)"

MEMORY = "Keep these facts and preferences in mind:{facts}"
REMEMBER = "Add a lasting fact or preference to the memory that the whole team sees."
FORGET = "Remove a fact, word for word, from the memory that the whole team sees."
BAD_FACT = "fact must be text of 1 to {most:,} characters"
MEMORY_FULL = "the memory is full, at {most} facts. Forget one first"
NO_SUCH_FACT = "no such fact was remembered. {suggestion}"
MEMORY_EDITED = "Done."
