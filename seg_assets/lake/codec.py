"""The lake's records as JSON, with a format version. Keys keep their exact types."""

import json
from dataclasses import asdict, fields
from datetime import date, datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, get_args

from seg_assets.core.date_format import DateFormat
from seg_assets.core.errors import LoadError
from seg_assets.core.files import HeldFile
from seg_assets.core.plan import Key, Segment
from seg_assets.core.slices import Slice
from seg_assets.lake.records import (
    Border,
    Columns,
    Failure,
    Manifest,
    Member,
    Note,
    Part,
    Receipt,
    Retention,
    RunFailure,
)

FORMAT = 1
DAMAGE = (ValueError, LookupError, TypeError)
"""What loading a damaged record raises."""

_FILE_FIELDS = attrgetter(*(field.name for field in fields(HeldFile)))
_MEMBER_FIELDS = attrgetter(*(field.name for field in fields(Member)))
_RECORDS = {kind.__name__: kind for kind in (*get_args(Slice), Border, Key, DateFormat)}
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
        manifest.receipts,
        columns=manifest.columns,
        checked_at=manifest.checked_at.isoformat(),
        layout=manifest.layout,
        key=manifest.key,
        perimeter=manifest.perimeter,
        primary_key=manifest.primary_key,
        memo=manifest.memo,
        border=_plain(manifest.border),
        retention=manifest.retention and asdict(manifest.retention),
        reopened=manifest.reopened,
    )


def load_manifest(data: bytes) -> Manifest:
    found, receipts = _load(data)
    retention = found.get("retention")
    return Manifest(
        _columns(found["columns"]),
        receipts,
        datetime.fromisoformat(found["checked_at"]),
        found["layout"],
        found["key"],
        found["perimeter"],
        tuple(found["primary_key"]),
        found["memo"],
        _typed(found.get("border")),
        retention and Retention(*(retention[own.name] for own in fields(Retention))),
        tuple(found.get("reopened", ())),
    )


def dump_note(note: Note) -> bytes:
    failures = [(f.key, f.error, f.at.isoformat()) for f in note.failures]
    run = note.run and asdict(note.run) | {"at": note.run.at.isoformat()}
    return _dump(note.receipts, layout=note.layout, failures=failures, picked=note.picked, run=run)


def load_note(data: bytes) -> Note:
    found, receipts = _load(data)
    failures = (Failure(k, error, datetime.fromisoformat(at)) for k, error, at in found["failures"])
    if run := found.get("run"):
        at = datetime.fromisoformat(run["at"])
        run = RunFailure(run["step"], run["error"], at, run["settings"])
    return Note(found["layout"], receipts, tuple(failures), found["picked"], run)


def dump_retired(paths: list[str]) -> bytes:
    return json.dumps({"format": FORMAT, "paths": paths}).encode()


def load_retired(data: bytes) -> list[str]:
    return list(parse(data)["paths"])


def _dump(receipts: tuple[Receipt, ...], **own: Any) -> bytes:
    schemas: dict[Columns, int] = {}
    segments = [
        {
            "key": r.key,
            "slice": _plain(r.segment.slice),
            "closes_at": r.segment.closes_at and r.segment.closes_at.isoformat(),
            "schema": schemas.setdefault(r.part.columns, len(schemas)),
            "rows": r.part.rows,
            "digest": f"{r.part.digest:x}",
            "path": r.part.path,
            "size": r.part.size,
            "profile": r.part.profile,
            "checked_at": r.checked_at.isoformat(),
            "fingerprint": r.fingerprint,
            "stamp": r.stamp,
            "as_read": r.as_read,
            "files": list(map(_FILE_FIELDS, r.files)),
            "members": list(map(_MEMBER_FIELDS, r.members)),
        }
        for r in receipts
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


def _load(data: bytes) -> tuple[Any, tuple[Receipt, ...]]:
    found = parse(data)
    schemas = [_columns(columns) for columns in found["schemas"]]
    return found, tuple(
        Receipt(
            Segment(
                s["key"],
                _typed(s["slice"]),
                s["closes_at"] and datetime.fromisoformat(s["closes_at"]),
            ),
            Part(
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
            tuple(HeldFile(*file) for file in s["files"]),
            tuple(Member(*member) for member in s.get("members", ())),
        )
        for s in found["segments"]
    )


def _columns(pairs: list[list[str]]) -> Columns:
    return tuple((name, kind) for name, kind in pairs)


def _plain(value: Any) -> Any:
    """JSON's own values stand for themselves. Any other is {its type: its content}."""
    kind = type(value).__name__
    if kind in _RECORDS:
        return {kind: [_plain(getattr(value, field.name)) for field in fields(value)]}
    if kind in _SPELLED:
        return {kind: value.hex() if isinstance(value, bytes) else str(value)}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        [(kind, content)] = value.items()
        return _RECORDS[kind](*_typed(content)) if kind in _RECORDS else _SPELLED[kind](content)
    return tuple(map(_typed, value)) if isinstance(value, list) else value
