"""Column types, their numeric axes, and reading them from text. Nothing here sees a ledger."""
