def word_count(messages) -> str:
    return f"{len(messages[-1].text.split())} words."
