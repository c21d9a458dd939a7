"""The Spark session, Delta tables and files, and the stored ledger."""
