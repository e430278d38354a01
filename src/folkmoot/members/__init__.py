"""Who can take a turn in a chat."""
