"""All that spends ε to learn what a table holds: its types, its unit and its domain."""
