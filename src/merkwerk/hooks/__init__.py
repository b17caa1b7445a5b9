"""What the clients' hooks add to a conversation, and what they take from it."""
