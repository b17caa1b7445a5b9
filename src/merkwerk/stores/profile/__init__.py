"""The profile: USER.md and MEMORY.md, block by block."""
