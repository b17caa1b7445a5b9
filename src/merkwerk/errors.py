"""Every failure that Merkwerk expects. The message says what failed and what to do next."""


class MerkwerkError(Exception):
    """The base class. Programs tell causes apart by `code`, never by the message."""

    code = "failed"

    def __init__(self, message: str = "", code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class BadSetting(MerkwerkError):
    """A flag or an environment variable has a value that cannot be used."""

    code = "bad-setting"


class BadInput(MerkwerkError):
    """An argument cannot be used. Its code may also be `blank`, `secret` or `takeover`."""

    code = "bad-input"


class NotFound(MerkwerkError):
    """What the call names does not exist, or the caller may not see it."""

    code = "not-found"


class NotAllowed(MerkwerkError):
    """The caller lacks the right to do this."""

    code = "not-allowed"


class StorageError(MerkwerkError):
    """A file or a database cannot be read or written."""

    code = "storage"


class Conflict(MerkwerkError):
    """What the call builds on has changed meanwhile. Its code may also be `name-taken`."""

    code = "conflict"


STALE = "stale"
"""The code of a failure on a replica after which nothing was stored, and a repeat will work."""
