# A team to compare under several speaker policies, and with a single agent:
#   folkmoot compare examples/solvers.yaml examples/puzzles.yaml --model openai:gpt-6-luna
agents:
  - name: solver
    instructions: Work the problem out in a few short steps.
  - name: checker
    instructions: Check the solver's steps. If they are right, give only the answer, then CHECKED.
until: {says: CHECKED, by: checker}
max_turns: 4
budget: {tokens: 100000}
