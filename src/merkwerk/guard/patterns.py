"""What the detectors share."""

import functools
import re

compiled = functools.cache(re.compile)
"""Compiles on first use, since most processes never meet a text that needs most patterns."""

Span = tuple[int, int, str]
"""Where a secret starts and ends, and its kind."""
