"""Self-contained HTML: the report, which stays inside, and the statement, which may leave."""
