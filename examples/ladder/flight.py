"""Hand-off in code: find a flight, then a seat only if one was found.

python examples/ladder/flight.py "From Oslo to Rome, by a window."
"""

import os
import sys
from typing import Literal

from pydantic import BaseModel, Field

from folkmoot import Agent, Budget, Context, step

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")
TIMETABLE = ["FM204 from Oslo to Rome", "FM205 from Rome to Oslo"]


class Flight(BaseModel):
    number: str


class NoFlight(BaseModel):
    reason: str


class Seat(BaseModel):
    row: int = Field(ge=1, le=30)
    letter: Literal["A", "B", "C", "D", "E", "F"]


finder = Agent("finder", MODEL, instructions="Find the flight in the timetable, if any.", output=Flight | NoFlight)
seater = Agent("seater", MODEL, instructions="Rows are 1 to 30. Seats A and F are by a window.", output=Seat)


@step
async def book(request: str, context: Context[list[str]]) -> str:
    found = await finder.run(f"Timetable: {'; '.join(context.deps)}\nRequest: {request}")
    if isinstance(found.output, NoFlight):
        return f"No flight: {found.output.reason}"
    seat = (await seater.run("Choose the seat that suits this traveller.", history=found.messages)).output
    return f"Flight {found.output.number}, seat {seat.row}{seat.letter}"


if __name__ == "__main__":
    request = " ".join(sys.argv[1:]) or "From Oslo to Rome, by a window."
    print(book.run_sync(request, deps=TIMETABLE, budget=Budget(requests=10)).output)
