"""The papers' experiments, and the baselines that only they use."""
