"""The CTGAN paper's baselines, kept small. They serve the benchmark, and are not for use."""
