"""What the dashboard asks of the memory, beyond what the tools do."""
