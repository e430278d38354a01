"""Group chats: who speaks next, and when to stop."""
