"""Where a home's changes must go besides its files. For a plain home, that is nowhere."""

import contextlib
from typing import Any


class Keeper:
    """This keeper does nothing. That of a replica's cache commits each change to PostgreSQL."""

    def committing(self, whole: bool = False) -> contextlib.AbstractContextManager[None]:
        """Enclose whatever changes the home. Such blocks run inside an operation, and may nest.

        With `whole`, the block changes something that neither the journal nor a `note` tells.
        """
        return contextlib.nullcontext()

    def note(self, kind: str, value: Any) -> None:
        """Add review marks or a session to what the surrounding `committing` block stores."""

    def see_outside_edit(self) -> None:
        """Hear that a file was not as the home had left it."""
