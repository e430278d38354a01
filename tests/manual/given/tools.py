def search(query: str) -> str:
    """Search for hotels."""
    return "The Grand."


def book(hotel: str) -> str:
    """Book a room."""
    return f"Booked {hotel}."
