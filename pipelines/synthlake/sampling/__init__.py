"""From a model to rows: conditions, rules and made-up values, a chunk at a time."""
