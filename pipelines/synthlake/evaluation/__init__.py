"""Scores of a synthetic table against real rows. All but `noisy` are exact, and stay inside."""
