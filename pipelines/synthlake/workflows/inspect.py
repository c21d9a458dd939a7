"""synthlake inspect: what is made of each column. It prints no value, bound or count."""

import json
from pathlib import Path

from synthlake.columns import types
from synthlake.config import InspectSettings
from synthlake.discovery.discover import discover
from synthlake.domain.domain import Domain
from synthlake.domain.features import OTHER, Labels
from synthlake.engines.tables import seeded_keys
from synthlake.errors import ConfigError
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.privacy.mechanisms import NoGuarantee
from synthlake.progress import Progress
from synthlake.workflows.outputs import Summary

LEARNED = {("number",): "number", ("day",): "date", ("day", "time"): "day and time of day"}
HEAD = """\
# Whatever this file declares is taken as public and costs no privacy. Fill in bounds and
# categories from a data dictionary or from common knowledge, never from the rows.
source: {source}
output: synthetic
method: marginals
epsilon: 1
# target: ...
# unit: ...              # the customer column, if a customer can have several rows
# max_rows_per_unit: 10
declare:
"""


def run(settings: InspectSettings, session: Session) -> Summary:
    """Return each column's type and treatment, and write a config if one is asked for."""
    config = Path(settings.write_config) if settings.write_config else None
    if (
        config
        and config.exists()
        and not (settings.overwrite and config.suffix in (".yml", ".yaml"))
    ):
        raise ConfigError(f"{config} already exists. Choose another file, or pass --overwrite.")
    with Progress(settings.quiet).phase("inspect"):
        source = open_source(session, settings.source, settings.csv, seeded_keys(0))
        table = source.typed_like(None)
        usable = [field.name for field in table.schema if types.parts(field.type)]
        domain = discover(table.select(usable), NoGuarantee(), {}, ruled=())
    found = {field.name: _treatment(domain, field.name) for field in table.schema}
    wide = max(len(str(kind)) for kind in table.schema.types)
    lines = {
        f"{field.name} ": f"{field.type!s:<{wide}}  {found[field.name]}" for field in table.schema
    }
    lines["Note"] = "A private fit decides from noisy counts, so it may pool more labels."
    if config:
        # What was read off the rows is only a comment, so that it is not passed off as public.
        columns = [
            f"  {_quoted(name)}: {{{'' if name in usable else 'role: drop'}}}  # {treatment}\n"
            for name, treatment in found.items()
        ]
        csv = settings.csv.model_dump(exclude_defaults=True)
        config.parent.mkdir(parents=True, exist_ok=True)
        text = HEAD.format(source=_quoted(settings.source)) + "".join(columns)
        config.write_text(text + (f"csv: {json.dumps(csv)}\n" if csv else ""), encoding="utf-8")
        lines["Config"] = str(config)
    return lines


def _treatment(domain: Domain, name: str) -> str:
    if name not in domain.schema.names:
        return "not supported: flatten it or leave it out"
    if name in domain.replaced:
        return f"{domain.replaced[name]}: replaced with made-up values"
    feature = domain.features[domain.features_of(name)[0]]
    if isinstance(feature, Labels):
        return "category" + f", rare labels pooled as {OTHER}" * bool(feature.weights[-2])
    return LEARNED[types.parts(domain.plain.field(name).type)]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
