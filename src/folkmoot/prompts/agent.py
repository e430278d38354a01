"""What an agent is told beside its own instructions."""

OUTPUT = "Answer with JSON alone, in this schema: {schema}"
BAD_OUTPUT = "That reply can't be used: {problem}. Reply again, with only the JSON."
NO_JSON = "it holds no valid JSON"
UNFIT = "it does not fit the schema"
ASIDE = "Below your whole message, add the line `{key}: X`, where X is {meaning}. Choose from: {options}."
TURN_ALREADY_ENDED = "Ignored: an earlier call has ended your turn."

DELEGATE = "Ask {name}."
DELEGATE_TASK = "What to do, with everything needed to do it. Nothing else of this conversation is passed on."
EMPTY_TASK = "the task is empty"

LEFT_OUT = "(Earlier messages are left out here.)"
SUMMARIZE = (
    "Condense this part of a conversation into at most {words} words, for someone who must carry it on. "
    "Keep decisions, figures, names and open questions."
)
SUMMARY = "(In place of earlier messages, a summary: {summary})"
SUMMARY_HEARD = "what {agent} heard"
SUMMARY_RESULT = "result of the tool {tool}"
REPLY_WITHHELD = "(This reply was withheld.)"
HOOK_RETRY = "Your reply was not accepted: {why}\nWrite it again, putting that right."
