"""How to reach S3. Whatever is not given comes from AWS's usual chain."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class S3Access:
    endpoint_url: str | None = None
    region: str | None = None
    profile: str | None = None
    access_key_id: str | None = field(default=None, repr=False)
    secret_access_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    verify: bool | str | None = None
    unsigned: bool = False
