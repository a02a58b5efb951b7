"""The lake's records as JSON, with a format version. Keys keep their exact types."""

import json
from dataclasses import asdict, fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, get_args

from seg_assets.core.date_format import DateFormat
from seg_assets.core.errors import LoadError
from seg_assets.core.files import FileRecord
from seg_assets.core.plan import Key, Segment
from seg_assets.core.slices import Slice
from seg_assets.core.stored import stored_name
from seg_assets.lake.records import (
    Border,
    Columns,
    DataFile,
    Failure,
    JournalEntry,
    KeepRules,
    Manifest,
    Member,
    RunFailure,
    SegmentRecord,
)

FORMAT = 1
DAMAGE = (ValueError, LookupError, TypeError)
"""What loading a damaged record raises."""

_FILE_FIELDS = attrgetter(*(field.name for field in fields(FileRecord)))
_MEMBER_FIELDS = attrgetter(*(field.name for field in fields(Member)))
_RECORDS = {stored_name(kind): kind for kind in (*get_args(Slice), Border, Key, DateFormat)}
_SPELLED: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
    "bytes": bytes.fromhex,
}


class NewerFormatError(LoadError):
    """A later version of seg-assets wrote the record, so nothing may be changed."""


def dump_manifest(manifest: Manifest) -> bytes:
    return _dump(
        manifest.records,
        columns=manifest.columns,
        checked_at=manifest.checked_at.isoformat(),
        layout=manifest.layout,
        key=manifest.key,
        perimeter=manifest.perimeter,
        primary_key=manifest.primary_key,
        memo=manifest.memo,
        border=_plain(manifest.border),
        keep_rules=manifest.keep_rules and asdict(manifest.keep_rules),
        reopened=manifest.reopened,
    )


def load_manifest(data: bytes) -> Manifest:
    found, records = _load(data)
    keep_rules = found.get("keep_rules")
    return Manifest(
        _columns(found["columns"]),
        records,
        datetime.fromisoformat(found["checked_at"]),
        found["layout"],
        found["key"],
        found["perimeter"],
        tuple(found["primary_key"]),
        found["memo"],
        _typed(found.get("border")),
        keep_rules and KeepRules(*(keep_rules[own.name] for own in fields(KeepRules))),
        tuple(found.get("reopened", ())),
    )


def dump_journal_entry(note: JournalEntry) -> bytes:
    failures = [(f.key, f.error, f.at.isoformat()) for f in note.failures]
    run = note.run and asdict(note.run) | {"at": note.run.at.isoformat()}
    return _dump(note.records, layout=note.layout, failures=failures, picked=note.picked, run=run)


def load_journal_entry(data: bytes) -> JournalEntry:
    found, records = _load(data)
    failures = (Failure(k, error, datetime.fromisoformat(at)) for k, error, at in found["failures"])
    if run := found.get("run"):
        at = datetime.fromisoformat(run["at"])
        run = RunFailure(run["step"], run["error"], at, run["settings"])
    return JournalEntry(found["layout"], records, tuple(failures), found["picked"], run)


def dump_retired(paths: list[str]) -> bytes:
    return json.dumps({"format": FORMAT, "paths": paths}).encode()


def load_retired(data: bytes) -> list[str]:
    return list(parse(data)["paths"])


def _dump(records: tuple[SegmentRecord, ...], **own: Any) -> bytes:
    schemas: dict[Columns, int] = {}
    segments = [
        {
            "key": r.key,
            "slice": _plain(r.segment.slice),
            "closes_at": r.segment.closes_at and r.segment.closes_at.isoformat(),
            "schema": schemas.setdefault(r.data_file.columns, len(schemas)),
            "rows": r.data_file.rows,
            "digest": f"{r.data_file.digest:x}",
            "path": r.data_file.path,
            "size": r.data_file.size,
            "profile": r.data_file.profile,
            "checked_at": r.checked_at.isoformat(),
            "fingerprint": r.fingerprint,
            "stamp": r.stamp,
            "as_read": r.as_read,
            "files": list(map(_FILE_FIELDS, r.files)),
            "members": list(map(_MEMBER_FIELDS, r.members)),
        }
        for r in records
    ]
    whole = {"format": FORMAT, **own, "schemas": list(schemas), "segments": segments}
    return json.dumps(whole, separators=(",", ":")).encode()


def parse(data: bytes) -> Any:
    """Any record, unless it is of a newer format."""
    found = json.loads(data)
    if found["format"] > FORMAT:
        raise NewerFormatError(
            f"the lake has format {found['format']}, and this seg-assets reads up to {FORMAT}. "
            "Upgrade it: pip install --upgrade seg-assets"
        )
    return found


def _load(data: bytes) -> tuple[Any, tuple[SegmentRecord, ...]]:
    found = parse(data)
    schemas = [_columns(columns) for columns in found["schemas"]]
    return found, tuple(
        SegmentRecord(
            Segment(
                s["key"],
                _typed(s["slice"]),
                s["closes_at"] and datetime.fromisoformat(s["closes_at"]),
            ),
            DataFile(
                schemas[s["schema"]],
                s["rows"],
                int(s["digest"], 16),
                s["path"],
                s["size"],
                s["profile"],
            ),
            datetime.fromisoformat(s["checked_at"]),
            s["fingerprint"],
            s["stamp"],
            s["as_read"],
            tuple(FileRecord(*file) for file in s["files"]),
            tuple(Member(*member) for member in s.get("members", ())),
        )
        for s in found["segments"]
    )


def _columns(pairs: list[list[str]]) -> Columns:
    return tuple((name, kind) for name, kind in pairs)


def _plain(value: Any) -> Any:
    """JSON's own values stand for themselves. Any other is {its type: its content}."""
    if is_dataclass(value):
        content = [_plain(getattr(value, field.name)) for field in fields(value)]
        return {stored_name(type(value)): content}
    if (kind := type(value).__name__) in _SPELLED:
        return {kind: value.hex() if isinstance(value, bytes) else str(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        [(kind, content)] = value.items()
        return _RECORDS[kind](*_typed(content)) if kind in _RECORDS else _SPELLED[kind](content)
    return tuple(map(_typed, value)) if isinstance(value, list) else value
