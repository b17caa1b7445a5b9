"""Durable files, locks, decoding, and the database."""
