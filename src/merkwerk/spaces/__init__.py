"""Several memories side by side. Each space is a whole home, so the stores know none of this."""
