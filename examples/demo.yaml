# A short chat on the tiny local model, with no key: make demo
model: {name: local, max_output_tokens: 70, temperature: 0}
task: We are opening a small bakery by the sea.
agents:
  - name: namer
    instructions: Suggest one name for the bakery, in one short sentence.
  - name: baker
    instructions: Suggest one special bread for the bakery, in one short sentence.
  - name: poet
    instructions: Write one short slogan for the bakery.
max_turns: 3
budget: {tokens: 5000}
