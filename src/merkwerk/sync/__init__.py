"""The same memory on several machines, through the log of one server. See docs/sync.md."""
