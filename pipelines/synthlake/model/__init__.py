"""A model is a domain, weights and what was spent: fit, sample, save and load."""
