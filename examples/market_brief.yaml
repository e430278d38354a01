# A researcher, an analyst and a writer take turns, and the writer ends it.
#   folkmoot run examples/market_brief.yaml --model openai:gpt-6-luna
task: Write a market brief on electric cargo bikes in European cities.
agents:
  - name: researcher
    instructions: List up to five facts about the market. Mark any that you are unsure of.
  - name: analyst
    instructions: From the researcher's facts, name the biggest opportunity and the biggest risk.
  - name: writer
    instructions: >
      Write the brief in under 150 words, and end it with PUBLISH.
      If something that you need is missing, ask for that instead.
until: {says: PUBLISH, by: writer}
answer_by: writer
max_rounds: 3
budget: {tokens: 30000}
