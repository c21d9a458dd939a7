"""Attacks on a private method, end to end. They can refute its ε, never prove it."""
