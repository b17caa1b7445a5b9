"""Many servers on one PostgreSQL. Their homes are caches of its logs. See docs/replicas.md."""
