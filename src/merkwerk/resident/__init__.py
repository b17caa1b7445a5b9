"""One process behind all windows and hooks. It is a cache, and never a requirement.

`address`, `link`, `reaching` and `relay` run in every window and before every prompt, so they
import next to nothing, not even `typing` or `pathlib`.
"""
