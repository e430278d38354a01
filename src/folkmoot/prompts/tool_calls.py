"""What a model is told in place of the result of a tool that did not run."""

UNKNOWN_TOOL = 'There is no tool "{name}". {suggestion}'
BAD_ARGUMENTS = "The tool did not run. Correct its arguments and call it again: {problem}"
NOT_AN_OBJECT = "they are not a JSON object: {arguments}"
DECLINED = "A person declined this call, saying: {answer}"
EDITED = "A person approved this call only with changed arguments, so it ran with: {arguments}\n{result}"
TIMED_OUT = "The tool gave no result within {seconds:g} seconds. It may or may not have taken effect."
IN_DOUBT = "This call was cut off, so it is in doubt: it may or may not have taken effect. Check before you repeat it."
NEVER_RAN = "This call was not run."
RESULT_BLOCKED = "This call ran, and may have taken effect, but its result was withheld."
