"""Functions given to the local executor."""

# needs: 0.2.40
from autogen.coding import CodeBlock, LocalCommandLineCodeExecutor
from autogen.coding.func_with_reqs import Alias, FunctionWithRequirements, ImportFromModule, with_requirements
from probe import attempt, note


def double(number: int) -> int:
    """Twice the number."""
    return number * 2


@with_requirements(global_imports=["math", Alias("json", "js"), ImportFromModule("os", ["sep"])])
def root(number: float) -> str:
    return js.dumps([math.sqrt(number), sep])  # noqa: F821


@with_requirements(global_imports=["no_such_module"])
def broken():
    pass


def run(code, **settings):
    executor = LocalCommandLineCodeExecutor(work_dir="work", **settings)
    return executor.execute_code_blocks([CodeBlock(language="python", code=code)]).output


written = FunctionWithRequirements.from_str("def one():\n    return 1")
note("imported", run("from functions import *\nprint(double(4), root(9), one())", functions=[double, root, written]))
note("renamed", run("import kit\nprint(kit.double(1))", functions=[double], functions_module="kit"))
executor = LocalCommandLineCodeExecutor(work_dir="work", functions=[double, root], functions_module="kit")
note("described", executor.format_functions_for_prompt("$module_name\n$functions"))
note("by default", ["from kit import" in executor.format_functions_for_prompt(), len(executor.functions)])
attempt("one that can't load", lambda: run("print(1)", functions=[broken]))
attempt("a bad module name", lambda: LocalCommandLineCodeExecutor(functions_module="my kit"))
