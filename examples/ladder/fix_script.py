"""Code execution: a coder and a runner take turns until a failing script works.

    python examples/ladder/fix_script.py

The code runs in Monty, which needs the "code" extra. For full Python, give the runner Sandbox("bubblewrap").
"""

import os

from folkmoot import Agent, Budget, Chat, CodeRunner, Sandbox, stop

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")

TASK = """Fix this script, so that it prints the mean of the prices.
```python
prices = ["3", "4", "8"]
print(sum(prices) / len(prices))
```"""

coder = Agent(
    "coder",
    MODEL,
    instructions="Reply with the whole corrected script in one ```python block, followed by the word FIXED.",
)
runner = CodeRunner("runner", Sandbox(timeout=10))

# The runner opens, so that the coder sees the error. FIXED ends the chat only once the code beside it has succeeded.
chat = Chat([runner, coder], until=stop.says("FIXED", by="coder"), max_turns=7)

if __name__ == "__main__":
    result = chat.run_sync(TASK, budget=Budget(requests=4))
    for message in result.messages:
        print(f"[{message.speaker}]\n{message.text}\n")
    print("Stopped:", result.stop.reason)
