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
    AppliedRules,
    Border,
    CheckRecord,
    Columns,
    DataFile,
    Failure,
    JournalEntry,
    KeepRules,
    Manifest,
    Member,
    Patch,
    ProofsAt,
    RunFailure,
    SegmentRecord,
)

FORMAT = 2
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
        row_key=manifest.row_key,
        kept_ranges=sorted(manifest.kept_ranges),
        checks=list(map(asdict, manifest.checks)),
        rules=_dump_rules(manifest.rules),
    )


def load_manifest(data: bytes) -> Manifest:
    stored, records = _load(data)
    return Manifest(
        _columns(stored["columns"]),
        records,
        datetime.fromisoformat(stored["checked_at"]),
        stored["layout"],
        stored["key"],
        stored["perimeter"],
        tuple(stored["primary_key"]),
        stored["memo"],
        _typed(stored.get("border")),
        _keep_rules(stored),
        tuple(stored.get("reopened", ())),
        tuple(stored.get("row_key", stored["primary_key"])),
        frozenset(stored.get("kept_ranges", ())),
        checks=_checks(stored),
        rules=_load_rules(stored),
    )


def dump_journal_entry(entry: JournalEntry) -> bytes:
    return _dump(
        entry.records,
        layout=entry.layout,
        failures=[(f.key, f.error, f.at.isoformat()) for f in entry.failures],
        picked=entry.picked,
        run=entry.run and asdict(entry.run) | {"at": entry.run.at.isoformat()},
        keep_rules=entry.keep_rules and asdict(entry.keep_rules),
        rules=_dump_rules(entry.rules),
    )


def load_journal_entry(data: bytes) -> JournalEntry:
    stored, records = _load(data)
    failures = (
        Failure(k, error, datetime.fromisoformat(at)) for k, error, at in stored["failures"]
    )
    if run := stored.get("run"):
        at = datetime.fromisoformat(run["at"])
        run = RunFailure(run["step"], run["error"], at, run["settings"], _checks(run))
    return JournalEntry(
        stored["layout"],
        records,
        tuple(failures),
        stored["picked"],
        run,
        _keep_rules(stored),
        _load_rules(stored),
    )


def _checks(stored: Any) -> tuple[CheckRecord, ...]:
    return tuple(
        CheckRecord(*(check[field.name] for field in fields(CheckRecord)))
        for check in stored.get("checks", ())
    )


def _dump_rules(rules: AppliedRules) -> dict[str, Any]:
    return {name: value for name, value in vars(rules).items() if value}


def _load_rules(stored: Any) -> AppliedRules:
    given = stored.get("rules", {})
    known = {f.name: given[f.name] for f in fields(AppliedRules) if f.name in given}
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in known.items()}
    return AppliedRules(**values)


def _keep_rules(stored: Any) -> KeepRules | None:
    rules = stored.get("keep_rules")
    return KeepRules(rules["accumulation"], rules["perimeter"], rules["start"]) if rules else None


def dump_retired(paths: list[str]) -> bytes:
    return json.dumps({"format": FORMAT, "paths": paths}).encode()


def load_retired(data: bytes) -> list[str]:
    return list(parse(data)["paths"])


def _dump(records: tuple[SegmentRecord, ...], **entries: Any) -> bytes:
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
            "proofs": (at := r.data_file.proofs) and (at.path, at.start),
            "patch": r.data_file.patch and _dump_patch(r.data_file.patch),
            "checked_at": r.checked_at.isoformat(),
            "fingerprint": r.fingerprint,
            "stamp": r.stamp,
            "as_read": r.as_read,
            "files": list(map(_FILE_FIELDS, r.files)),
            "members": list(map(_MEMBER_FIELDS, r.members)),
            **({"headers": r.headers} if r.headers else {}),
        }
        for r in records
    ]
    whole = {"format": FORMAT, **entries, "schemas": list(schemas), "segments": segments}
    return json.dumps(whole, separators=(",", ":")).encode()


def parse(data: bytes) -> Any:
    """The JSON of a manifest, a journal entry or a marker. Refuses one of a newer format."""
    stored = json.loads(data)
    if stored["format"] > FORMAT:
        raise NewerFormatError(
            f"the lake has format {stored['format']}, and this seg-assets reads up to {FORMAT}. "
            "Upgrade it: pip install --upgrade seg-assets"
        )
    return stored


def _load(data: bytes) -> tuple[Any, tuple[SegmentRecord, ...]]:
    stored = parse(data)
    schemas = [_columns(columns) for columns in stored["schemas"]]
    return stored, tuple(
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
                ProofsAt(*s["proofs"]) if s.get("proofs") else None,
                _load_patch(s["patch"], schemas[s["schema"]]) if s.get("patch") else None,
            ),
            datetime.fromisoformat(s["checked_at"]),
            s["fingerprint"],
            s["stamp"],
            s["as_read"],
            tuple(FileRecord(*file) for file in s["files"]),
            tuple(Member(*member) for member in s.get("members", ())),
            tuple(map(tuple, s.get("headers", ()))),
        )
        for s in stored["segments"]
    )


def _dump_patch(patch: Patch) -> list[Any]:
    sides = ((f.rows, f"{f.digest:x}", f.path, f.size) for f in (patch.removed, patch.added))
    return [patch.base, *sides, patch.shared_by]


def _load_patch(stored: list[Any], columns: Columns) -> Patch:
    base, *sides, shared_by = stored
    removed, added = (
        DataFile(columns, rows, int(hexed, 16), path, size) for rows, hexed, path, size in sides
    )
    return Patch(base, removed, added, shared_by)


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
