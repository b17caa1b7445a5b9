"""Who may connect over HTTP: named tokens and OAuth grants."""

import ipaddress


def is_loopback(host: str | None) -> bool:
    """Whether a host is this computer. An IPv6 address may stand in brackets."""
    try:
        return host == "localhost" or ipaddress.ip_address((host or "").strip("[]")).is_loopback
    except ValueError:
        return False
