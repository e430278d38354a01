model: openai:gpt-6-luna
task: Brief me on heat pumps.
agents: [{name: writer}, {name: critic}]
max_turns: 4
