"""What a model is told in place of the result of a tool that did not run."""

UNKNOWN_TOOL = 'There is no tool "{name}". {suggestion}'
BAD_ARGUMENTS = "The tool did not run. Correct its arguments and call it again: {problem}"
NOT_AN_OBJECT = "they are not a JSON object: {arguments}"
DECLINED = "A person declined this call, saying: {answer}"
