"""The executor that runs code in a Docker container, or in bubblewrap where no engine answers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from folkmoot.compat.aliases import refuse_arguments
from folkmoot.compat.autogen.coding._command_line import CommandLineExecutor
from folkmoot.compat.autogen.coding._docker import DEFAULT_IMAGE, Container
from folkmoot.compat.autogen.coding._places import Isolated


class DockerCommandLineCodeExecutor(CommandLineExecutor):
    def __init__(
        self,
        image: str = DEFAULT_IMAGE,
        container_name: str | None = None,
        timeout: float = 60,
        work_dir: str | os.PathLike[str] | None = None,
        bind_dir: str | os.PathLike[str] | None = None,
        auto_remove: bool = True,
        stop_container: bool = True,
        execution_policies: Mapping[str, bool] | None = None,
        **extra: object,
    ) -> None:
        refuse_arguments("DockerCommandLineCodeExecutor", extra)
        super().__init__(timeout, work_dir or ".", execution_policies)
        self.bind_dir = Path(bind_dir or self.work_dir)
        bound = self.bind_dir.resolve()
        self._place = Isolated(
            self._workspace.root, lambda: Container(bound, image, container_name, auto_remove, stop_container)
        )

    def stop(self) -> None:
        self._place.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
