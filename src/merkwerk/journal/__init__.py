"""The journal: every change in its order, and what else cannot be made again from the files."""
