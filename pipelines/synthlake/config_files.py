"""YAML configs. The library is loaded only when there is one to read."""

from pathlib import Path
from typing import Any

from synthlake.errors import ConfigError

# A few hundred bytes of aliases can stand for billions of values. Real configs have thousands.
MAX_VALUES = 5_000_000


def read_config(path: str) -> dict[str, Any]:
    """The settings in a YAML file, not yet checked."""
    try:
        values = parse_yaml(Path(path).read_text(encoding="utf-8-sig"), path) or {}
    except (OSError, UnicodeError):
        raise ConfigError(
            f"Cannot read the config {path}. Check that it is there, in UTF-8."
        ) from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold lines of `setting: value`.")
    return values


def parse_yaml(text: str, origin: str) -> Any:
    """Values stay text until their setting's type is known, or `no` and `010` would change."""
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    Loader.yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in Loader.yaml_implicit_resolvers.items()
    }
    try:
        loader = Loader(text)
        root = loader.get_single_node()
        if root and _expanded_size(root, {}) > MAX_VALUES:
            raise ConfigError(
                f"With its aliases written out, {origin} has over {MAX_VALUES:,} values. "
                "Remove aliases that hold other aliases."
            )
        return root and loader.construct_document(root)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _expanded_size(node: Any, sizes: dict[int, int]) -> int:
    """How many values a YAML node stands for. `sizes` remembers the nodes already counted."""
    if isinstance(node.value, str):
        return 1
    if id(node) not in sizes:
        sizes[id(node)] = MAX_VALUES  # what it counts for within itself
        is_mapping = node.id == "mapping"
        parts = [part for pair in node.value for part in pair] if is_mapping else node.value
        sizes[id(node)] = 1 + sum(_expanded_size(part, sizes) for part in parts)
    return sizes[id(node)]
