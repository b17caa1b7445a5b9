"""Connecting assistants: the installer, its self-test, and the hooks."""
