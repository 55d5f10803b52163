"""Reading runs: one for its agent, or many for their scores."""
