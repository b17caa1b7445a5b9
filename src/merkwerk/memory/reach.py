"""A token's projects: people give and see their names, and the token keeps their ids."""

from merkwerk.access.tokens import Token
from merkwerk.caller import Caller
from merkwerk.errors import BadInput
from merkwerk.stores.projects import Projects

ALL = "all"
_OWNER = Caller.owner("owner", None)


def parse_reach(projects: Projects, token: Token, text: str) -> frozenset[str] | None:
    """From `all` or a list of names. An unknown name is an error that lists the known ones."""
    names = text.replace(",", " ").split()
    if names and not Caller(token.name, token.audience).may("projects"):
        raise BadInput("A shared audience reaches no other project, so leave the projects out.")
    if names in ([ALL], ["*"]):
        return None
    return frozenset(projects.named(_OWNER, name).id for name in names)


def reach_names(projects: Projects, token: Token) -> list[str] | None:
    """None stands for all. A project that the home no longer knows shows as its id."""
    if token.projects is None:
        return None
    return sorted({projects.name_of(_OWNER, key) or key for key in token.projects})
