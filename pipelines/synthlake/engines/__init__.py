"""Engines run batch functions and launch training, in process or on Spark."""
