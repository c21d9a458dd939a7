"""Finding a table's laws, which are paid for like the rest of its domain.

Candidates come from the released domain alone, each with the rows that would break it if its
columns were independent. One pass counts the real rows that break them. The exponential mechanism
picks those that independence breaks far more often, and up to three more passes check the picks.
"""
