"""Finding a run's team after its project has moved.

A run's `source` names its team by an absolute path. A project counts as moved only once that folder is gone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Source = Mapping[str, Any]


def file_in(source: Source) -> Path:
    """The team file, or the Python file of `file.py:name`."""
    return Path(source["team"] if "file" in source else source["team"].rpartition(":")[0])


def has_moved(source: Source) -> bool:
    """Whether the folder that the run's team was in is gone."""
    return not file_in(source).parent.is_dir()


def relocated(source: Source, projects: Iterable[Path]) -> dict[str, Any]:
    """`source`, with the path that its team has now if it has moved to one of the folders `projects`.

    For `/old/shop/teams/desk.yaml` that is the first of `old/shop/teams/desk.yaml`, `shop/teams/desk.yaml`,
    `teams/desk.yaml` and `desk.yaml` that is there.
    """
    old = file_in(source)
    places = [project.joinpath(*old.parts[start:]) for project in projects for start in range(1, len(old.parts))]
    new = next(filter(Path.is_file, places), None) if has_moved(source) else None
    return {**source, "team": str(new) + source["team"].removeprefix(str(old))} if new else dict(source)


def is_same_team(stored: Source, loaded: Source) -> bool:
    """Whether the team that was `loaded` is the one that a run `stored`, in the same place or after a move.

    Projects that share a store may each have a `team.yaml`, so one that has moved must still have the run's members.
    """
    if stored.get("team") == loaded.get("team"):
        return True
    if not ("team" in stored and "team" in loaded and has_moved(stored)):
        return False
    return Path(stored["team"]).name == Path(loaded["team"]).name and _members(stored) <= _members(loaded)


def _members(source: Source) -> set[str]:
    return {str(member.get("name")) for member in source.get("file", {}).get("agents", ())}
