"""The dashboard: pages rendered on the server, over the same library calls as the tools."""
