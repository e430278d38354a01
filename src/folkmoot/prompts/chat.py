"""What the members of a chat, and the model that chooses among them, are told."""

ROLE = (
    "You are {name}, in a group chat with {others}. Each of their messages starts with its speaker's name, and "
    "indented lines are part of the message above. Write only your own next message, with no name in front of it."
)
ONLY_THE_USER = "the user"
HUMAN = "A person."
GROUP = "A group: {names}."

STOP_WORD = "When the task is done, and only then, end your message with {word}."
STATUS = "{word} when the task is done, and only then"

NEXT = "who should speak next"
SELECTOR = "You chair a group chat, and choose who can best move its task on.\n{roster}"
SELECTOR_TASK = "Task"
SELECTOR_QUESTION = 'Who should speak next? Reply {{"next": NAME}} in JSON, with one of: {candidates}.'
SELECTOR_AGAIN = "That does not name exactly one candidate. {question}"

HANDOFF = "End your turn and pass the floor to {target}. {description}"
HANDOFF_MESSAGE = "What {target} should know or do."
HANDED_OFF = "Over to {target}. {message}"

VOTE = (
    "agree if you accept the current proposal as it is, object if your message says what is wrong with it, "
    "or propose if your message is a whole new proposal"
)
PROPOSAL = "(The current proposal is the one by {speaker}: {text})"
NO_PROPOSAL = "(There is no proposal yet. Make one.)"

MEMORY = "Keep these facts and preferences in mind:{facts}"
REMEMBER = "Add a lasting fact or preference to the memory that the whole team sees."
FORGET = "Remove a fact, word for word, from the memory that the whole team sees."
BAD_FACT = "fact must be text of 1 to {most:,} characters"
MEMORY_FULL = "the memory is full, at {most} facts. Forget one first"
NO_SUCH_FACT = "no such fact was remembered. {suggestion}"
MEMORY_EDITED = "Done."
