"""One member's turn: a model with its tools, a person, or a function."""
