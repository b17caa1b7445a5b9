"""The stores, the protocol that they share, and the one way in which they are changed."""
