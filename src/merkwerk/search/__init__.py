"""Finding items: text analysis, the index and ranking."""
