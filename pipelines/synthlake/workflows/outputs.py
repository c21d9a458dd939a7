"""Checks and wording that the commands share."""

from pathlib import Path

from synthlake.config import FairnessSettings, RebalanceSettings
from synthlake.errors import ConfigError
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session

Summary = dict[str, str]


def claim_output(session: Session, output: str, overwrite: bool, source: str | None) -> DeltaTable:
    """The output table, once it is known that writing it destroys nothing unasked."""
    table = DeltaTable.at(output, session)
    if source:
        read = DeltaTable.at(source, session)
        same = str(read) == str(table) if table.path else str(read).lower() == str(table).lower()
        if not (same or (read.folder and table.folder)) and table.exists():
            # One table can go by several names.
            same = table.describe("DETAIL").get("id", "") == read.describe("DETAIL").get("id")
        if same or overlap(read.folder, table.folder):
            raise ConfigError(
                f"The output {output} is, holds or lies in the source. Choose another output."
            )
    table.check_free(overwrite)
    return table


def claim_optional_output(
    session: Session, settings: FairnessSettings | RebalanceSettings
) -> DeltaTable | None:
    """As `claim_output`, or None if the settings name no output."""
    if not settings.output:
        return None
    return claim_output(session, settings.output, settings.overwrite, settings.source)


def overlap(one: Path | None, other: Path | None) -> bool:
    """Whether both folders are given, and one is or holds the other."""
    return bool(one and other and (one.is_relative_to(other) or other.is_relative_to(one)))


def claim_report(report: str | None) -> Path | None:
    """The path to write a report to, if one is asked for. Its name must end in .html."""
    if report is None:
        return None
    if not report.lower().endswith((".html", ".htm")) or Path(report).is_dir():
        raise ConfigError(f"The report is an HTML file, so end its name in .html, not {report!r}.")
    return Path(report).resolve()


def write_report(path: Path, html: str) -> None:
    """Write a page, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8")
