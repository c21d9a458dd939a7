"""Networks and training parts that the neural methods share."""
