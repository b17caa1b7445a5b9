"""The documents from which a client learns how to sign in (RFC 8414 and RFC 9728)."""

# ChatGPT may let access end with the first token unless this scope is offered.
OFFLINE_ACCESS = "offline_access"

_RESOURCE = "/.well-known/oauth-protected-resource"
_AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]


def documents(issuer: str) -> dict[str, dict[str, object]]:
    """By path. Plain strings, since clients compare issuer and resource to the letter."""

    def resource(path: str) -> dict[str, object]:
        return {
            "resource": issuer + path,
            "resource_name": "Merkwerk",
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        }

    return {
        _RESOURCE: resource("/mcp"),
        f"{_RESOURCE}/mcp": resource("/mcp"),
        f"{_RESOURCE}/mcp/": resource("/mcp/"),
        "/.well-known/oauth-authorization-server": {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
            "registration_endpoint": f"{issuer}/register",
            "revocation_endpoint": f"{issuer}/revoke",
            "scopes_supported": [OFFLINE_ACCESS],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": _AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        },
    }
