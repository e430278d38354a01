# The market brief with a critic, who speaks only after the writer. An objection sends the floor back to the writer.
#   folkmoot run examples/reviewed_brief.yaml --model openai:gpt-6-luna
task: Write a market brief on electric cargo bikes in European cities.
agents:
  - name: researcher
    instructions: List up to five facts about the market. Mark any that you are unsure of.
  - name: analyst
    instructions: From the researcher's facts, name the biggest opportunity and the biggest risk.
  - name: writer
    instructions: Write the brief in under 150 words. If the critic has objected, write it again in full, mended.
  - name: critic
    instructions: Object to any claim in the brief that the facts don't support. If there is none, say only APPROVED.
first: researcher
transitions:
  researcher: [analyst]
  analyst: [writer]
  writer: [critic]
  critic: [writer]
until: {says: APPROVED, by: critic}
answer_by: writer
max_turns: 10
budget: {tokens: 40000}
