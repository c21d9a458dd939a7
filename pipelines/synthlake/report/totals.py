"""A stored budget's total, in words."""

from synthlake.lakehouse.accounts import Account
from synthlake.privacy.composition import Guarantee


def describe_total(account: Account) -> str:
    """The filter's total, and the plain sum too while that is the smaller."""
    fits = f"over all {account.fits} fits" if account.fits != 1 else "in 1 fit"
    total = f"{_pair(account.total)} {fits}"
    if account.fits == 1 or account.filtered == account.summed:
        return total
    if account.total == account.filtered:
        return f"{total}, by Rényi accounting"
    return f"{total} as a plain sum; Rényi accounting gives {_pair(account.filtered)}"


def _pair(total: Guarantee) -> str:
    return f"ε = {total.epsilon:.3g} (δ = {total.delta:.3g})"
