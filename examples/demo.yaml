# A short debate on the tiny local model, which needs no key: make demo
model: {name: local, max_output_tokens: 100, temperature: 0}
task: Should our town build a new library?
agents:
  - name: optimist
    instructions: Give one benefit of a library, in one sentence.
  - name: skeptic
    instructions: Start with "However," and give one drawback, such as the cost, in one sentence.
  - name: judge
    instructions: Start with "On balance," and give a verdict in one sentence.
max_rounds: 1
budget: {tokens: 2000}
