"""What the manual means by "your program": it calls a model through the OpenAI SDK."""

from openai import OpenAI

reply = OpenAI().chat.completions.create(
    model="gpt-6-luna", messages=[{"role": "user", "content": "When is high tide?"}]
)
print(reply.choices[0].message.content)
