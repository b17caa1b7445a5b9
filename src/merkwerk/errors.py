"""Every failure that Merkwerk expects. The message says what failed and what to do next."""


class MerkwerkError(Exception):
    """Base class. Each front end turns it into a tool error, an exit code or an HTTP status."""


class BadSetting(MerkwerkError):
    """A flag or an environment variable has a value that cannot be used."""


class BadInput(MerkwerkError):
    """An argument cannot be used as it was sent."""


class NotFound(MerkwerkError):
    """What the call names does not exist, or the caller may not see it."""


class NotAllowed(MerkwerkError):
    """The caller lacks the right to do this."""


class StorageError(MerkwerkError):
    """A file or the database cannot be read or written."""


class Conflict(MerkwerkError):
    """What the call builds on has changed meanwhile."""
