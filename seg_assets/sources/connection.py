"""The settings of a connection, to a database or to a place with files."""

from pydantic import Field

from seg_assets.core.settings import Settings

MAX_PARALLEL = 256


class Connection(Settings):
    url: str = Field(default="", repr=False)
    max_parallel: int | None = Field(default=None, ge=1, le=MAX_PARALLEL)

    # S3
    endpoint_url: str | None = None
    region: str | None = None
    access_key_id: str | None = Field(default=None, repr=False)
    secret_access_key: str | None = Field(default=None, repr=False)
    session_token: str | None = Field(default=None, repr=False)

    # SFTP
    known_hosts: str | None = None
    private_key: str | None = None
