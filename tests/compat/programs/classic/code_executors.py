"""The local executor, the extractor and the factory."""

from pathlib import Path

from autogen.code_utils import create_virtual_env
from autogen.coding import CodeBlock, LocalCommandLineCodeExecutor, MarkdownCodeExtractor
from autogen.coding.base import CodeExecutor
from autogen.coding.factory import CodeExecutorFactory
from cast import proxy
from probe import attempt, note

executor = LocalCommandLineCodeExecutor(timeout=2, work_dir="work", execution_policies={"sh": False})


def run(*blocks):
    return executor.execute_code_blocks([CodeBlock(language=language, code=code) for language, code in blocks])


result = run(("python", "print('one')"), ("bash", "echo two"))
note("two blocks", [result.exit_code, result.output, Path(result.code_file).suffix, Path(result.code_file).exists()])
result = run(("bash", "echo out; exit 4"), ("python", "print('never')"))
note("a failure", [result.exit_code, result.output])
for comment in ("# filename: a.py", "# b.py", "# filename:c.py", "# Just a remark"):
    note(comment, Path(run(("Python", f"{comment}\nprint(1)")).code_file).name in ("a.py", "b.py", "c.py"))
for language, first in {
    "javascript": "// filename: x.js",
    "html": "<!-- filename: x.html -->",
    "css": "/* x.css */",
    "sh": "# x.sh",
}.items():
    result = run((language, f"{first}\nexit 1"))
    note(f"{language} is only saved", [result.exit_code, Path(result.code_file).name, "saved" in result.output])
result = run(("python", "import time\ntime.sleep(30)"))
note("a time-out", [result.exit_code, "Timeout" in result.output])
note("outside the folder", [run(("python", "# filename: ../out.py\nprint(1)")).exit_code, Path("out.py").exists()])
note("an unknown language", run(("cobol", "DISPLAY 1")).exit_code)
user = proxy(code_execution_config={"executor": executor})
note(
    "as a reply",
    [user.generate_reply([{"role": "user", "content": "```python\nprint(2)\n```"}]), user.code_executor is executor],
)
text = "```python\na = 1\n```\ntext\n```\nimport os\n```\n``` sh \r\nls\r\n```\n`inline`\n```\npip install x\n```"
note("extracted", [[block.language, block.code] for block in MarkdownCodeExtractor().extract_code_blocks(text)])
made = CodeExecutorFactory.create({"executor": "commandline-local", "commandline-local": {"timeout": 9}})
note("the factory", [type(made).__name__, made.timeout, isinstance(made, CodeExecutor), proxy().code_executor])
attempt("an unknown executor", lambda: CodeExecutorFactory.create({"executor": "abacus"}))
attempt("no parent folder", lambda: LocalCommandLineCodeExecutor(work_dir="no/such/folder"))
own = LocalCommandLineCodeExecutor(virtual_env_context=create_virtual_env("env", with_pip=False))
code = "import os, sys\nprint(os.path.basename(sys.prefix))"
note("a virtual environment", own.execute_code_blocks([CodeBlock(language="python", code=code)]).output)
attempt("no time", lambda: LocalCommandLineCodeExecutor(timeout=0))
attempt("both styles", lambda: proxy(code_execution_config={"executor": executor, "work_dir": "work"}))
