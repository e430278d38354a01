"""What came of running some code, and the bounded buffer that collects it."""

from dataclasses import dataclass

from folkmoot.prompts import code as wording

TIMED_OUT = 124  # as timeout(1) has it


@dataclass(frozen=True, slots=True)
class Outcome:
    """`output` is standard output and error together, as they were printed."""

    output: str
    exit_code: int = 0
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        """The report that a model reads."""
        failure = wording.TIMED_OUT if self.timed_out else wording.FAILED.format(exit_code=self.exit_code)
        output = self.output.rstrip()
        report = wording.WITH_OUTPUT if output else wording.WITHOUT_OUTPUT
        return report.format(verdict=wording.SUCCEEDED if self.ok else failure, output=output)


class Capture:
    """Keeps `limit` bytes of a stream of any length: its start, and its end, where the error usually is."""

    def __init__(self, limit: int) -> None:
        self._half = (limit + 1) // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def note(self, line: str) -> None:
        """Add a line of our own."""
        unfinished = self._total and not (self._tail or self._head).endswith(b"\n")
        self.add(b"\n" * unfinished + line.encode(errors="replace") + b"\n")

    def text(self) -> str:
        lost = self._total - len(self._head) - len(self._tail)
        gap = wording.LEFT_OUT.format(size=lost).encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace")
