"""Where a home's changes must go besides its files. For a plain home, that is nowhere."""

import contextlib
from typing import Any


class Keeper:
    """A replica's cache has one that commits each change to the database."""

    def committing(self, whole: bool = False) -> contextlib.AbstractContextManager[None]:
        """Around all that changes the home, inside an operation. They may nest.

        With `whole`, the block changes something that neither the journal nor a `note` tells.
        """
        return contextlib.nullcontext()

    def note(self, kind: str, value: Any) -> None:
        """Inside `committing`: review marks or a session."""

    def see_outside_edit(self) -> None:
        """A file was not as the home had left it."""
