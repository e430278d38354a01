"""The JSON Schema of a team file. Editors use it, and so does our reader, so the two can't disagree.

Where several mappings may stand in one place, the first whose required keys are all there is the one that is meant.
"""

from typing import Any

Schema = dict[str, Any]

POLICIES = ["round_robin", "auto", "nominate", "handoff", "supervisor", "random", "manual"]
PYTHON_NAME = r"^.+\.py:[^:/\\]+$"


def _of(kind: str, description: str = "", **rest: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **rest}


def _text(description: str = "", **rest: Any) -> Schema:
    return _of("string", description, **rest)


def _count(description: str, least: int = 1) -> Schema:
    return _of("integer", description, minimum=least)


def _number(description: str = "") -> Schema:
    return _of("number", description, minimum=0)


def _flag(description: str = "") -> Schema:
    return _of("boolean", description)


def _python(description: str) -> Schema:
    return _text(f"{description}, as file.py:name.", pattern=PYTHON_NAME)


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _either(description: str, *choices: Schema) -> Schema:
    return {"description": description, "anyOf": list(choices)}


def _some(description: str, item: Schema) -> Schema:
    return _either(description, item, _of("array", items=item))


def _keys(required: str = "", /, **properties: Schema) -> Schema:
    needed: Schema = {"required": required.split()} if required else {}
    return _of("object", properties=properties, additionalProperties=False, **needed)


def _table(description: str, value: Schema) -> Schema:
    return _of("object", description, additionalProperties=value)


_NAME = _text("Any text. Other settings refer to the member by it.")
_DESCRIPTION = _text("What it is for, as told to whoever chooses speakers or delegates.")
_MAX_DEPTH = _count("How deep delegation may go. 10 by default.", least=0)
_HOOKS = _some(
    "Checks on tasks, replies and tool calls, here and in all that is nested.", _python("A Hooks class or instance")
)
_TOOL_OPTIONS = {
    "retry_safe": _flag("Whether it may run again after a crash."),
    "needs_approval": _either(
        "Whether a person must approve each call.", _flag(), _python("A function of the arguments")
    ),
}
_SAYS = _text("A whole word, in this letter case.")
_FIELD = _text("A field of the message's typed output, such as verdict or review.done. It must be true or not empty.")
_EQUALS = {"description": "The value that the field must have instead."}

_CHAT = {
    "description": _DESCRIPTION,
    "model": _ref("model"),
    "agents": _of("array", "The members, in speaking order.", items=_ref("member")),
    "speaker": _either(
        "How the next speaker is chosen. round_robin by default.",
        _text(enum=POLICIES),
        _python("A function of the messages"),
        _keys("policy", policy=_text(enum=POLICIES), model=_ref("model")),
    ),
    "first": _text("Who speaks first."),
    "transitions": _table("Each member, and those who may follow.", _ref("followers")),
    "forbid": _table("Each member, and those who may not follow.", _ref("followers")),
    "allow_repeat": _flag("Whether a member may speak twice in a row. True by default."),
    "until": _ref("until"),
    "max_turns": _count("The most turns. With neither this nor max_rounds, 20."),
    "max_rounds": _count("The most rounds. A round is as many turns as there are members."),
    "opening": _text(
        "Whether first drafts are written in turn, all at once, or only as a quorum needs them.",
        enum=["in_turn", "parallel", "as_needed"],
    ),
    "memory": _either(
        "Facts that every member sees.",
        _text(),
        _of("array", items=_text()),
        _keys(
            facts=_some("Fixed facts.", _text()),
            name=_text("With a name, what members remember lasts across runs in the store."),
            writers=_some("Members who get tools to remember and forget.", _text()),
        ),
    ),
    "answer_by": _text("Whose last message is the output."),
    "max_depth": _MAX_DEPTH,
    "hooks": _HOOKS,
}

_DEFINITIONS = {
    "setting": _either(
        "Text, or the name of the environment variable that holds it.",
        _text(),
        _keys("env", env=_text("The variable's name."), prefix=_text('Text to put before its value, as "Bearer ".')),
    ),
    "model": _either(
        "provider:name, the name of an entry of models, or a name with settings.",
        _text(),
        _keys(
            name=_text("provider:name, or the name of an entry of models. Without it, the team's model."),
            base_url=_ref("setting"),
            api_key=_ref("setting"),
            capabilities=_keys(vision=_flag(), documents=_flag(), function_calling=_flag(), json_output=_flag()),
            price=_either(
                "Dollars per million tokens.",
                _of("array", items=_number(), minItems=2, maxItems=2),
                _keys(
                    "input output",
                    input=_number(),
                    output=_number(),
                    cached=_number(),
                    cache_write=_number(),
                    request=_number("Dollars per request."),
                ),
            ),
            context_window=_count("In tokens."),
            max_output_tokens=_count("The cap on each reply."),
            temperature=_number(),
            reasoning_effort=_text(),
            extra_body=_table("Added to each request.", {}),
            extra_headers=_table("Added to each request.", _ref("setting")),
            profile=_either("How a compatible server differs.", _text(), _table("", {})),
            family=_either("The known model that this name stands for, or its facts.", _text(), _table("", {})),
            client=_python("An SDK client of your own"),
            timeout=_number("Seconds to wait for the next piece of a reply."),
            retries=_count("Attempts after the first.", least=0),
            concurrency=_count("The most calls at once."),
            fallback=_some("Models to try when this one fails.", _ref("model")),
        ),
    ),
    "sandbox": _either(
        "Where code runs. host is no isolation at all.",
        _text(enum=["monty", "bubblewrap", "host"]),
        _keys(
            kind=_text(enum=["monty", "bubblewrap", "host"]),
            folder=_text("The one folder that code may write to, relative to this file."),
            timeout=_number("Seconds for each block."),
            memory_mb=_count("The most memory.", least=32),
            max_output=_count("The most output, in bytes.", least=200),
            env=_table("The code's environment.", _ref("setting")),
        ),
    ),
    "a2a": _keys(
        "url",
        url=_ref("setting"),
        headers=_table("Sent to the URL.", _ref("setting")),
        timeout=_number("Seconds for each task. 600 by default."),
    ),
    "tool": _either(
        "Something that the agent can call.",
        _python("A function, agent, chat or toolset"),
        _keys(
            "python",
            python=_python("A function"),
            name=_text(),
            description=_text(),
            timeout=_number("Seconds for each call."),
            **_TOOL_OPTIONS,
        ),
        _keys("delegate", delegate=_either("A member's name, or an agent or chat.", _text(), _ref("member"))),
        _keys("sandbox", sandbox=_ref("sandbox"), name=_text(), **_TOOL_OPTIONS),
        _keys("a2a", a2a=_ref("a2a"), name=_text(), description=_text()),
        _keys(
            "mcp",
            mcp=_keys(
                command=_either("Starts the server.", _text(), _of("array", items=_ref("setting"))),
                url=_ref("setting"),
                env=_table("The command's environment.", _ref("setting")),
                headers=_table("Sent to the URL.", _ref("setting")),
                cwd=_text("Where the command runs. This file's folder by default."),
                only=_some("The tools to offer. All by default.", _text()),
                prefix=_text("Put before each tool's name."),
                timeout=_number("Seconds for each call."),
                **_TOOL_OPTIONS,
            ),
        ),
    ),
    "member": _either(
        "An agent, a person, a code runner, a remote agent, a nested chat, or something written in Python.",
        _python("A function of the messages, an agent or a chat"),
        _keys("name human", name=_NAME, description=_DESCRIPTION, human=_flag("A person takes these turns.")),
        _keys("name sandbox", name=_NAME, description=_DESCRIPTION, sandbox=_ref("sandbox"), **_TOOL_OPTIONS),
        _keys("name a2a", name=_NAME, description=_DESCRIPTION, a2a=_ref("a2a")),
        _keys("name agents", name=_NAME, **_CHAT),
        _keys(
            "name",
            name=_NAME,
            description=_DESCRIPTION,
            instructions=_either(
                "Its role, as told to its model.", _text(), _keys("python", python=_python("A function of the Context"))
            ),
            model=_ref("model"),
            tools=_some("What it can call.", _ref("tool")),
            output=_either("The type of its replies.", _python("A type"), _table("A JSON Schema.", {})),
            retries=_count("How often a reply that doesn't fit the output is asked for again. 2 by default.", least=0),
            overflow=_text("What to do when the history outgrows the window.", enum=["trim", "summarize", "error"]),
            max_tool_rounds=_count("The most rounds of tool calls in a turn. 25 by default."),
            max_tool_result_bytes=_count("A longer result is clipped. 1,000,000 by default."),
            max_depth=_MAX_DEPTH,
            hooks=_HOOKS,
        ),
    ),
    "followers": _either(
        "Members, or members each with the test that the last message must pass.",
        _text(),
        _of("array", items=_text()),
        _table("", _ref("test")),
    ),
    "test": _either(
        "A test of the last message.",
        _text(enum=["always"]),
        _keys("says", says=_SAYS),
        _keys("field", field=_FIELD, equals=_EQUALS),
        _keys("when", when=_python("A function of the message")),
        _keys("not", **{"not": _ref("test")}),
    ),
    "until": _either(
        "What ends the chat. Any one of a list does.",
        _text(enum=["consensus", "replies", "stalled"]),
        _of("array", items=_ref("until"), minItems=1),
        _keys("says", says=_SAYS, by=_text("The only member whose word counts.")),
        _keys("field", field=_FIELD, equals=_EQUALS, by=_text("The only member whose output counts.")),
        _keys("when", when=_python("A function of the messages")),
        _keys(
            "consensus",
            consensus=_keys(
                key=_text('The field to compare, "text", or a function as file.py:name. Without it, members vote.'),
                quorum=_number("A share up to 1.0, or a count from 2."),
            ),
        ),
        _keys(
            "stalled",
            stalled=_keys(
                turns=_count("How many turns in a row add nothing. 3 by default."),
                reworded=_flag("Whether saying the same in other words adds nothing."),
            ),
        ),
        _keys("any", any=_of("array", items=_ref("until"), minItems=1)),
        _keys("all", all=_of("array", items=_ref("until"), minItems=1)),
    ),
}

_LIMITS = {
    "usd": _number("The most dollars."),
    "tokens": _count("The most tokens.", least=0),
    "requests": _count("The most model requests.", least=0),
    "tool_calls": _count("The most tool calls.", least=0),
    "per": _text("Starts a keyed budget afresh each period, in UTC.", enum=["hour", "day", "month"]),
}
_BUDGET = _either(
    "Limits.",
    _keys(
        "key",
        key=_text("Makes the limits one ceiling over every run that names this key in the same store."),
        **_LIMITS,
    ),
    _keys(**_LIMITS, seconds=_number("The most seconds of running.")),
)

TEAM: Schema = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "folkmoot team",
    **_keys(
        "agents",
        name=_text("The team's name in listings."),
        task=_text("The task, unless the command gives one."),
        models=_table("Models under names of your own, for use elsewhere in the file.", _ref("model")),
        **_CHAT,
        budget=_some("The most that a run may use, or with a key, that many may use together.", _BUDGET),
    ),
    "definitions": _DEFINITIONS,
}

_KEY = _text("Its name in a batch.")

TASKS: Schema = _of(
    "array",
    items=_either(
        "A task.",
        _text(),
        _keys(
            "task",
            task=_text(),
            expected=_text("The right answer."),
            key=_KEY,
            id=_KEY,
            document=_some("PDFs for a batch.", _text()),
        ),
    ),
)
