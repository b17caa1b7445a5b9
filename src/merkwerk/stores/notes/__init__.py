"""Notes: one Markdown file each, in the vaults where ecc-memory keeps them."""
