"""What a deep agent is told: its method, its file tools, and what they report."""

METHOD = """\
For a job of several steps, first call write_plan, and call it again as tasks get done. It is kept in {plan}.
Keep notes and drafts in files, and search them rather than reading them whole. Paths are relative to your folder."""
DELEGATING = "Hand a self-contained task to {names}. They see your files but not this conversation."
HELPER = "Do the one task you are given. Put anything long in a file. Reply with your findings in brief, and the paths."
HELPER_DESCRIPTION = "Does one task with your files and tools, and reports back in brief."

WRITE_PLAN = "Set your whole to-do list, with the status of each task."
LIST_FILES = "List the files in a folder and below it."
READ_FILE = "Read one page of a text file, starting `offset` characters in."
SEARCH_FILES = "Find `text`, in any letter case. Each place comes with its file and an offset to read from."
WRITE_FILE = "Create or replace a text file."
EDIT_FILE = "Replace the one place in a file that reads `old` with `new`."

PLAN_WRITTEN = "{path} now reads:\n{plan}"
NO_FILES = "There are no files there."
MORE_FILES = "[There are more. Name a folder.]"
READ_ON = "\n[{left:,} more characters. Read on with offset={offset}.]"
PAST_THE_END = "Nothing there: the file has {size:,} characters."
NOTHING_TO_FIND = "Give some text to look for."
MATCH = "{path}, offset {offset}: {excerpt}"
NO_MATCH = "No file has that text."
MORE_MATCHES = "[There are more. Search for more words.]"
WRITTEN = "Wrote {size:,} characters to {path}."
EDITED = "Edited {path}."
CHANGED_MEANWHILE = "{path} changed meanwhile. Read it, and edit it again if that is still needed."
NOT_ONCE = "`old` must be in the file exactly once, and is there {count} times."

LONG_RESULT = "The result has {size:,} characters, and {where}. It begins:\n{start}"
SAVED_WHOLE = "is in {path}"
SAVED_IN_PART = "the first {size:,} are in {path}"
NOT_SAVED = "could not be saved ({error})"

OUTSIDE = '{name!r} is outside the work folder. Use a relative name, such as "notes/plan.md".'
TOO_LARGE = "{name!r} is over {megabytes} MB, too large to read."
NOT_TEXT = "{name!r} is not UTF-8 text."
NOT_A_FILE = "Not a file"
CANNOT_READ = "Can't read {name!r}: {reason}."
CANNOT_WRITE = "Can't write {name!r}: {reason}."
