"""Delta tables, by name or by path."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock

from synthlake.errors import ConfigError, DataError
from synthlake.lakehouse.session import get_session, is_ours, on_databricks

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

WAREHOUSE = Path("spark-warehouse")
FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".parquet")
# Commits that leave the rows as they are. Databricks makes some of these unasked.
HOUSEKEEPING = (
    "CLUSTER BY",
    "COMPUTE STATS",
    "OPTIMIZE",
    "REORG",
    "ROW TRACKING BACKFILL",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "UPGRADE PROTOCOL",
    "VACUUM END",
    "VACUUM START",
)
# Delta drops `userMetadata` from the commit that creates a named table (delta-io/delta#2037), but
# records that commit's table properties.
NOTE_PROPERTY = "synthlake.note"
COLUMN_MAPPING = "delta.columnMapping.mode"
_NAME = re.compile(r"(`[^`]+`|[\w-]+)(\.(`[^`]+`|[\w-]+)){0,2}")


def is_path(text: str) -> bool:
    return not _NAME.fullmatch(text) or os.path.exists(text) or text.lower().endswith(FILE_ENDINGS)


def local_path(text: str) -> Path | None:
    """The folder or file that the text names on this machine, if it names one."""
    if not is_path(text) or re.match(r"\w\w+:/", text):
        return None
    return Path(text).expanduser().resolve()


def require_seen_by_spark(path: Path) -> None:
    """On Databricks, Python looks for a bare path on the driver's disk, and Spark on DBFS."""
    if on_databricks() and not path.is_relative_to("/Volumes"):
        raise ConfigError(
            f"On Databricks, Spark does not see the driver's {path}. Use a table name, a path "
            "under /Volumes, or a URL such as dbfs:/ or s3://."
        )


def has_commits(folder: Path) -> bool:
    return any(folder.glob("_delta_log/*.json"))


@dataclass(frozen=True)
class Write:
    """A commit that changed a table's rows, and the note that `DeltaTable.write` gave it."""

    version: int
    note: str | None

    @classmethod
    def of(cls, commit: dict[str, Any]) -> Self:
        note = commit["userMetadata"]
        # Later commits repeat the table's properties, whoever made them.
        if not note and commit["operation"] == "CREATE TABLE AS SELECT":
            properties = json.loads(commit["operationParameters"].get("properties", "{}"))
            note = properties.get(NOTE_PROPERTY)
        return cls(commit["version"], note)


@dataclass(frozen=True)
class DeltaTable:
    path: str | None = None
    name: str | None = None  # quoted for SQL

    @classmethod
    def at(cls, text: str) -> Self:
        if is_path(text):
            return cls(path=str(local_path(text) or text))
        parts = [part.strip("`") for part in re.findall(r"`[^`]+`|[^.]+", text)]
        name, spark = ".".join(f"`{part}`" for part in parts), get_session()
        if is_ours(spark) and (len(parts) > 2 or not spark.catalog.tableExists(name)):
            # A local catalog forgets its tables on exit, so there a name stands for a folder.
            folders = [f"{part}.db" for part in parts[:-1]]
            return cls(
                path=str(WAREHOUSE.joinpath(*map(str.lower, [*folders, parts[-1]])).resolve())
            )
        return cls(name=name)

    def __str__(self) -> str:
        return self.path or str(self.name).replace("`", "")

    @property
    def sql(self) -> str:
        return self.name or f"delta.`{str(self.path).replace('`', '``')}`"

    @property
    def folder(self) -> Path | None:
        return local_path(self.path) if self.path else None

    def exists(self) -> bool:
        if self.folder:
            require_seen_by_spark(self.folder)
            return has_commits(self.folder)
        return (
            get_session().catalog.tableExists(self.name)
            if self.name
            else bool(self.describe("DETAIL"))
        )

    def describe(self, what: str) -> dict[str, Any]:
        """The first row of DETAIL or HISTORY; empty if this is no Delta table."""
        from pyspark.errors import AnalysisException

        latest = " LIMIT 1" if what == "HISTORY" else ""
        try:
            return get_session().sql(f"DESCRIBE {what} {self.sql}{latest}").collect()[0].asDict()
        except AnalysisException:
            return {}

    def history(self) -> list[dict[str, Any]]:
        """The commits, newest first."""
        if not self.describe("DETAIL"):
            raise DataError(f"There is no Delta table at {self}. Check its name or path.")
        return [row.asDict() for row in get_session().sql(f"DESCRIBE HISTORY {self.sql}").collect()]

    def writes(self) -> list[Write]:
        """The commits that changed the rows, newest first."""
        return [Write.of(c) for c in self.history() if c["operation"] not in HOUSEKEEPING]

    def last_note(self) -> str | None:
        """The note of the commit that wrote the current rows, if there is a table and a note."""
        if not self.exists() or not self.describe("DETAIL"):
            return None
        return next((write.note for write in self.writes()), None)

    def read(self, version: int | None = None) -> "DataFrame":
        reader = (
            get_session().read.option("versionAsOf", version)
            if version is not None
            else get_session().read
        )
        return reader.table(self.name) if self.name else reader.format("delta").load(self.path)

    def check_free(self, overwrite: bool) -> None:
        if self.exists():
            if not overwrite:
                raise ConfigError(
                    f"{self} already exists. Choose another output, or pass --overwrite."
                )
        elif self.folder and self.folder.exists():
            # A write that died leaves files that no commit names. Anything else is someone's.
            ours = re.compile(r"\.?part-.*|_delta_log|\w\w")
            if self.folder.is_file() or not all(
                ours.fullmatch(p.name) for p in self.folder.iterdir()
            ):
                raise ConfigError(
                    f"{self} holds something other than a Delta table. Choose another output."
                )
        elif self.folder and not os.access(
            next(p for p in self.folder.parents if p.exists()) / ".", os.W_OK | os.X_OK
        ):
            raise ConfigError(f"Cannot write to {self}. Choose another output.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """On a local disk, Delta's commits are not atomic between processes."""
        folder = None if on_databricks() else self.folder
        if folder is None:
            yield
            return
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            yield

    def write(self, frame: "DataFrame", mode: str, note: str, **options: str) -> None:
        """Write the rows in one commit, which `writes` will show with `note`."""
        properties = _properties_for(frame)
        if self.name and mode == "error":
            creator = frame.writeTo(self.name).using("delta").option("userMetadata", note)
            for name, value in (properties | {NOTE_PROPERTY: note}).items():
                creator = creator.tableProperty(name, value)
            creator.create()
            return
        if mode == "overwrite":
            options["overwriteSchema"] = "true"
            if properties and self.exists():  # only a new table takes them from its write
                self._add_properties(properties)
        if COLUMN_MAPPING in properties:
            options[COLUMN_MAPPING] = properties[COLUMN_MAPPING]
        writer = frame.write.format("delta").mode(mode).options(userMetadata=note, **options)
        if self.name:
            writer.saveAsTable(self.name)
        else:
            writer.save(self.path)

    def _add_properties(self, properties: dict[str, str]) -> None:
        listed = ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())
        get_session().sql(f"ALTER TABLE {self.sql} SET TBLPROPERTIES ({listed})")

    def publish(self, frame: "DataFrame", overwrite: bool, run_id: str) -> None:
        """Create or replace the table, unless that would destroy something unasked."""
        with self.locked():
            self.publish_locked(frame, overwrite, run_id)

    def publish_locked(self, frame: "DataFrame", overwrite: bool, run_id: str) -> None:
        """As `publish`, for a caller that holds the lock, which cannot be taken twice."""
        from synthlake.engines.spark_frames import hidden_errors

        with hidden_errors(f"writing {self}"):
            self.check_free(overwrite)  # another job may have written it since this one began
            replacing = overwrite and self.exists()
            self.write(frame, "overwrite" if replacing else "error", run_id)


def _properties_for(frame: "DataFrame") -> dict[str, str]:
    """The table properties without which Delta refuses the frame's names or types."""
    properties = {}
    if any(re.search(r"[ ,;{}()\n\t=]", name) for name in frame.columns):
        properties[COLUMN_MAPPING] = "name"
    if any(kind == "timestamp_ntz" for _, kind in frame.dtypes):
        properties["delta.feature.timestampNtz"] = "supported"
    return properties


def require_source(source: str) -> None:
    """Needs no Spark, so a wrong path fails at once."""
    if (path := local_path(source)) and not path.exists():
        require_seen_by_spark(path)
        raise DataError(f"There is no file or table at {source}. Check the path.")


def require_writable_names(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise DataError(f"Delta cannot tell {other!r} from {name!r}. Rename one of them.")
