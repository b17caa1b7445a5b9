"""The knowledge graph: entities with observations, and relations, in `memory.jsonl`."""
