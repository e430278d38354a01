"""What a model at the other end of MCP or A2A is told about a team."""

TEAM = "Give a task to {name}, a team of agents, and get its answer."
TASK = "What to do, with everything needed to do it."
CONVERSATION_ID = "Calls with the same id are one conversation, which the team remembers. Leave it out for a new one."
RUN_ID = "Only to carry on an earlier call that told you its run_id."
ASKS = (
    '{question}\n\nPut that to the user. Then call this tool again with run_id "{run_id}" and their answer as the task.'
)
WAITS = (
    "Not finished: a person must decide first. {reason}\n\n"
    'To see how it stands, call this tool again with run_id "{run_id}".'
)

REMOTE = "Give a task to the agent {name}, and get its answer."
REMOTE_TASK = "What to do, with everything needed to do it. Nothing else of this conversation is passed on."
REMOTE_TASK_MISSING = "task must be text that is not empty"
