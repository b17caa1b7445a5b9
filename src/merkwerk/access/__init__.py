"""Who may connect over HTTP: named tokens and OAuth grants."""
