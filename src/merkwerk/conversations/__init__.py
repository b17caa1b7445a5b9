"""Past conversations: imported on request, kept apart from the memory, searched by words."""
