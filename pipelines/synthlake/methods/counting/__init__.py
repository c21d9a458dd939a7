"""Parts of the methods that learn from counts."""
