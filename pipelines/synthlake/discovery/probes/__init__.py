"""How one feature is discovered: three passes that count, and the releases between them.

The first pass counts on a fixed grid and names candidates for common values. A value with more
than a given share of the table has that share in some batch, so none is missed, and few are
named. The second pass counts the candidates, and a fine grid over the ranges that hold rows. The
third counts the cells that then seem rare, for all columns together.
Exact counts stay inside a probe; only what the ledger releases reaches its feature.
"""
