"""The expressions of `computed` and `when` rules. They are parsed and checked, and never run.

Python's parser only builds the tree. Any part of it that is not listed here is refused.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache

from synthlake.errors import ConfigError

MAX_CHARACTERS = 1000  # room for any rule that a person writes, and a bound on the parser's work
MAX_DEPTH = 100  # trees are walked by recursion, which must stay well within Python's limit
CONSTANTS = {"null": None, "true": True, "false": False}
# The fewest and the most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(("abs", "ceil", "exp", "floor", "log", "sqrt"), (1, 1)),
    **dict.fromkeys(("max", "min", "coalesce"), (2, 20)),
    "round": (1, 2),
}
ALLOWED = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow),
    *(ast.UnaryOp, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or, ast.IfExp),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.In, ast.NotIn, ast.Is, ast.IsNot, ast.List, ast.Tuple),
    *(ast.Call, ast.Name, ast.Constant, ast.Load),
)
HELP = (
    "Use column names (in backticks if they hold other signs), numbers, quoted text, null, "
    f"+ - * / **, == != < <= > >=, in, is, and, or, not, if and else, and {', '.join(FUNCTIONS)}."
)
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")|`([^`]+)`""")


@dataclass(frozen=True)
class Expression:
    """A checked tree, in which every name but a function's is a column's."""

    text: str
    tree: ast.expr
    columns: tuple[str, ...]


@cache
def parse(text: str) -> Expression:
    """Raises ConfigError for anything but arithmetic and conditions on columns."""
    quoted: dict[str, str] = {}

    def as_name(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        quoted[f"_column_{len(quoted)}_"] = match[2]
        return next(reversed(quoted))

    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"An expression has at most {MAX_CHARACTERS:,} characters. Split it.")
    columns: list[str] = []
    try:
        tree = ast.parse(f"({_QUOTED.sub(as_name, text)}\n)", mode="eval").body
        tree = _checked(tree, quoted, columns, 0)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ConfigError(f"Cannot read the expression {text!r}. {HELP}") from None
    if not columns:
        raise ConfigError(f"The expression {text!r} names no column. {HELP}")
    return Expression(text, tree, tuple(dict.fromkeys(columns)))


def _checked[N: ast.AST](node: N, quoted: dict[str, str], columns: list[str], depth: int) -> N:
    """The tree with each name resolved to a constant or a column, which is added to `columns`."""
    if not isinstance(node, ALLOWED) or depth > MAX_DEPTH:
        raise ValueError("not allowed")
    if isinstance(node, ast.Name):
        if node.id in CONSTANTS:
            return ast.Constant(CONSTANTS[node.id])  # type: ignore[return-value]
        node.id = quoted.get(node.id, node.id)
        columns.append(node.id)
    if isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str | None):
        raise ValueError("not a number or text")
    if isinstance(node, ast.Call):
        fewest, most = FUNCTIONS.get(getattr(node.func, "id", ""), (1, 0))
        if node.keywords or not fewest <= len(node.args) <= most:
            raise ValueError("not a known function")
    for name, child in ast.iter_fields(node):
        if isinstance(child, list):
            setattr(node, name, [_checked(item, quoted, columns, depth + 1) for item in child])
        elif isinstance(child, ast.AST) and name != "func":
            setattr(node, name, _checked(child, quoted, columns, depth + 1))
    return node
