import autogen

print(autogen.AssistantAgent("clerk", llm_config={"model": "gpt-6-luna"}).generate_reply([{"content": "High tide?"}]))
