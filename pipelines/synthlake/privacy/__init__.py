"""Budget, ledger and mechanisms: the only place that draws privacy noise."""
