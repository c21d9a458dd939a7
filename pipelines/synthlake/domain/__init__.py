"""Column types, their discovery from counts, and the codes that methods learn."""
