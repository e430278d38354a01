"""A deep agent researches a question in a folder of text files, and writes a report.

    python examples/ladder/research.py [FOLDER QUESTION]

It works on a copy, in a new folder, so it cannot change your files. It needs a model that is good with tools.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from folkmoot import Agent, Budget, DeepAgent

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")

reader = Agent(
    "reader",
    MODEL,
    instructions="Answer the one question from the files in sources/. Quote the lines, and name their files.",
    description="Answers one narrow question from the sources.",
)

if __name__ == "__main__":
    sources, question = sys.argv[1:] or (Path(__file__).parent / "sources", "Should the hall get a heat pump?")
    folder = Path(tempfile.mkdtemp(prefix="research-", dir="."))
    shutil.copytree(sources, folder / "sources")
    researcher = DeepAgent(
        "researcher",
        MODEL,
        folder=folder,
        instructions="Research the question in the files under sources/. Write report.md, then reply with its gist.",
        subagents=[reader],
        max_tool_rounds=12,
    )
    print(researcher.run_sync(question, budget=Budget(requests=40)).output)
    print(f"\nIts files are in {folder}.")
