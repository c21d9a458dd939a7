"""Labels that anyone would guess from those that were found, such as `yes` beside `no`.

A guess is public, so its count needs no threshold, and far fewer rows show that it is there.
"""

from itertools import product
from string import ascii_uppercase, digits

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
FLAGS = (
    ["Yes", "No"],
    ["True", "False"],
    ["Y", "N"],
    ["T", "F"],
    ["0", "1"],
    ["有", "無"],
    ["あり", "なし"],
)
_LISTS = (
    *FLAGS,
    ["Male", "Female"],
    MONTHS,
    [month[:3] for month in MONTHS],
    WEEKDAYS,
    [day[:3] for day in WEEKDAYS],
    list(ascii_uppercase),  # grades
    list(map("".join, product(ascii_uppercase[:10], digits))),  # and their steps
    ["AAA", "AA", "A", "BBB", "BB", "B", "CCC", "CC", "C", "D"],
)


def in_each_case(words: list[str]) -> list[list[str]]:
    """The words as they are, in lower case and in upper case."""
    return [words, [word.lower() for word in words], [word.upper() for word in words]]


def guessed_beside(found: set[str]) -> list[str]:
    """The other words of each list that holds most of the labels that were found."""
    lists = (spelt for words in _LISTS for spelt in in_each_case(words))
    fitting = (words for words in lists if len(found & {*words}) > len(found) / 2)
    return sorted({word for words in fitting for word in words} - found)
