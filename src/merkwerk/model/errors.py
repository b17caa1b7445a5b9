"""How the model fails."""

from merkwerk.errors import MerkwerkError


class ModelUnavailable(MerkwerkError):
    """The model is missing, broken or of a kind that cannot be run."""


def unavailable(name: str, reason: object) -> ModelUnavailable:
    why = str(reason).strip().partition("\n")[0].rstrip(".") or type(reason).__name__
    return ModelUnavailable(
        f"The model {name} is not available: {why}. "
        "Run `merkwerk index` to fetch or repair it, or choose another with MERKWERK_MODEL."
    )
