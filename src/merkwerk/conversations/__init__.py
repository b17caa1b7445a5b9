"""Past conversations: imported on request, and kept and searched apart from the memory."""
