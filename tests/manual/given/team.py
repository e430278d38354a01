from folkmoot import Agent, Chat

chat = Chat([Agent("writer", "openai:gpt-6-luna"), Agent("critic", "openai:gpt-6-luna")], max_turns=2)
