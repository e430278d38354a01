"""An agent that answers by running the code it is sent, with an executor or with the older plain settings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from folkmoot.code.workspace import Workspace
from folkmoot.compat.aliases import refuse_arguments, unsupported, warn
from folkmoot.compat.autogen._modes import Mode, twins
from folkmoot.compat.autogen._transcript import show_event
from folkmoot.compat.autogen.agentchat._messaging import Messaging, Verdict
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.code_utils import UNKNOWN, decide_use_docker, extract_code, infer_lang
from folkmoot.compat.autogen.coding import CodeBlock, CodeExecutor, CodeExecutorFactory, CodeResult
from folkmoot.compat.autogen.coding._command_line import (
    LANGUAGES,
    SAVED_ONLY,
    CommandLineExecutor,
    language_of,
    named_file,
    run_file,
    run_once,
    save,
)
from folkmoot.compat.autogen.coding._docker import DEFAULT_IMAGE, Container
from folkmoot.compat.autogen.coding._places import Host, Isolated, Place
from folkmoot.errors import ConfigError, quoted

_PLAIN_SETTINGS = ("work_dir", "timeout", "use_docker")
_EXECUTOR_SETTINGS = ("executor", "commandline-local")


class CodeRunning(Messaging):
    code_executor: CodeExecutor | None = None

    def _set_up_code(self, config: Any) -> None:
        if config is not None and config is not False and not isinstance(config, dict):
            raise ValueError(f"code_execution_config is a dict or False, not {config!r}.")
        self._code_execution_config: Any = False if config is False else dict(config or {})
        self._isolated_places: dict[tuple[Path, str], Place] = {}
        if config is False:
            return
        settings: Any = self._code_execution_config
        known = (*(_EXECUTOR_SETTINGS if "executor" in settings else _PLAIN_SETTINGS), "last_n_messages")
        for key in settings.keys() - set(known):
            beside = ' beside "executor"' if "executor" in settings else ""
            raise ValueError(unsupported(f'"{key}"{beside} in code_execution_config', f"only {quoted(known)}"))
        depth = settings.get("last_n_messages", "auto")
        if depth != "auto" and not (isinstance(depth, int) and depth >= 0):
            raise ValueError(f'last_n_messages is a whole number or "auto", not {depth!r}.')
        if "executor" in settings:
            self.code_executor = CodeExecutorFactory.create(settings)
            return
        settings["use_docker"] = decide_use_docker(settings.get("use_docker"))
        self._place_for_code(settings.get("work_dir"), settings["use_docker"])

    def _place_for_code(self, work_dir: str | None, use_docker: Any) -> tuple[Workspace, Place]:
        workspace = Workspace(work_dir or "extensions")
        folder, wanted = workspace.root, decide_use_docker(use_docker)
        if wanted is False:
            return workspace, Host(folder)
        images: list[str] = wanted if isinstance(wanted, list) else [wanted] if isinstance(wanted, str) else []
        image, *others = images or [DEFAULT_IMAGE]
        if others:
            warn(f'Only the first image in use_docker is tried, "{image}". Name the one that you want.')
        if (folder, image) not in self._isolated_places:
            self._isolated_places[folder, image] = Isolated(folder, lambda: Container(folder, image))
        return workspace, self._isolated_places[folder, image]

    @property
    def use_docker(self) -> Any:
        return self._code_execution_config.get("use_docker") if self._code_execution_config else None

    async def _generate_code_execution_reply(
        self, mode: Mode, messages: list[Message] | None = None, sender: Agent | None = None, config: Any = None
    ) -> Verdict:
        """Run the newest code that was heard since this agent last spoke."""
        settings = self._code_execution_config if config is None else config
        if settings is False:
            return False, None
        newest_first = reversed(self._messages_or_history(messages, sender))
        depth = settings.get("last_n_messages", "auto")
        heard = takewhile(lambda message: message.get("role") == "user", newest_first)
        for message in heard if depth == "auto" else islice(newest_first, depth):
            if message.get("content") and (result := await self._run_code_in(mode, message["content"])):
                verdict = "execution failed" if result.exit_code else "execution succeeded"
                return True, f"exitcode: {result.exit_code} ({verdict})\nCode output: {result.output}"
        return False, None

    generate_code_execution_reply, a_generate_code_execution_reply = twins(_generate_code_execution_reply)

    async def _run_code_in(self, mode: Mode, content: Any) -> CodeResult | None:
        if executor := self.code_executor:
            blocks = executor.code_extractor.extract_code_blocks(content)
        else:
            blocks = [CodeBlock(language=label, code=code) for label, code in extract_code(content) if label != UNKNOWN]
        if not blocks:
            return None

        async def run() -> CodeResult:
            show_event(f"EXECUTING CODE ({', '.join(block.language or 'unlabelled' for block in blocks)})...")
            if executor:
                return await mode.offload(executor.execute_code_blocks, blocks)
            exit_code, output = await mode.offload(self.execute_code_blocks, [(b.language, b.code) for b in blocks])
            return CodeResult(exit_code=exit_code, output=output)

        if isinstance(executor, CommandLineExecutor):  # it journals by itself, since programs also call it directly
            return await run()
        return await run_once(mode, self.name, blocks, run)

    def execute_code_blocks(self, code_blocks: Sequence[tuple[str, str]]) -> tuple[int, str]:
        exit_code, outputs = 0, ""
        for label, code in code_blocks:
            language, filename = language_of(label or infer_lang(code)), named_file(code, bare=False)
            exit_code, output, _ = self.run_code(code, lang=language, filename=filename, **self._plain_settings())
            outputs += f"\n{output}"
            if exit_code:
                break
        return exit_code, outputs

    def _plain_settings(self) -> dict[str, Any]:
        """As they are now, since programs change them between chats."""
        return {key: value for key, value in (self._code_execution_config or {}).items() if key in _PLAIN_SETTINGS}

    def run_code(
        self, code: str, lang: str = "python", filename: str | None = None, **settings: Any
    ) -> tuple[int, str, None]:
        """The exit code and output. A script that was given no name is deleted afterwards."""
        refuse_arguments("run_code", {key: value for key, value in settings.items() if key not in _PLAIN_SETTINGS})
        settings = self._plain_settings() | settings
        if lang not in LANGUAGES or lang in SAVED_ONLY:
            return 1, f"unknown language {lang}", None
        workspace, place = self._place_for_code(settings.get("work_dir"), settings.get("use_docker"))
        try:
            path = save(workspace, code, lang, filename)
        except ConfigError as refusal:
            return 1, str(refusal), None
        try:
            outcome = run_file(place, workspace, path, lang, settings.get("timeout") or 600)
        finally:
            if not filename:
                path.unlink(missing_ok=True)
        return (1, f"{outcome.output}Timeout", None) if outcome.timed_out else (outcome.exit_code, outcome.output, None)
