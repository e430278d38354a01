"""A pipeline in code: notes, then a quiz, then a checker that delegates a trial of both to a student.

    python examples/ladder/lesson.py "Why the seasons change"

Each stage is stored in lesson.db, so after a crash the same command carries on, and pays for nothing twice.
"""

import os
import sys

from pydantic import BaseModel, Field

from folkmoot import Agent, Budget, step

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")


class Quiz(BaseModel):
    questions: list[str] = Field(min_length=1, max_length=3)


class Lesson(BaseModel):
    notes: str
    quiz: Quiz
    verdict: str


teacher = Agent("teacher", MODEL, instructions="Write five sentences of notes on the topic, for a child of twelve.")
examiner = Agent("examiner", MODEL, instructions="Write three questions that these notes answer.", output=Quiz)
student = Agent(
    "student",
    MODEL,
    instructions="You are twelve. Answer the questions from the notes alone, and say where you got lost.",
    description="Tries a quiz. Give it the notes and the questions in full.",
)
checker = Agent(
    "checker",
    MODEL,
    instructions="Have the student try the lesson. Then say in two sentences whether it works, and what to change.",
    tools=[student],
)


@step
async def prepare(topic: str) -> Lesson:
    notes = (await teacher.run(topic)).output
    quiz = (await examiner.run(notes)).output
    verdict = (await checker.run("\n".join(["Notes:", notes, "Questions:", *quiz.questions]))).output
    return Lesson(notes=notes, quiz=quiz, verdict=verdict)


if __name__ == "__main__":
    topic = " ".join(sys.argv[1:]) or "Why the seasons change"
    lesson = prepare.run_sync(topic, budget=Budget(requests=12), store="lesson.db", run_id=topic).output
    print(lesson.notes, *lesson.quiz.questions, lesson.verdict, sep="\n\n")
