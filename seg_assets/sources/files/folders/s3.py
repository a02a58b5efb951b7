"""A prefix of an S3 bucket. Each read names the version that was listed."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.core.files import Listed
from seg_assets.core.s3 import S3Access
from seg_assets.sources.files.folders.base import BLOCK_BYTES, Folder, changed


@dataclass(frozen=True)
class S3Folder(Folder):
    bucket: str
    prefix: str
    access: S3Access = field(repr=False)

    writes_are_whole = True

    def list(self, depth: int | None) -> list[Listed]:
        shallow = {"Delimiter": "/"} if depth == 0 else {}
        with self._explained():
            pages = _client(self.access).get_paginator("list_objects_v2")
            return [
                _listed(item["Key"].removeprefix(self.prefix), item["Size"], item)
                for page in pages.paginate(Bucket=self.bucket, Prefix=self.prefix, **shallow)
                for item in page.get("Contents", ())
                if not item["Key"].endswith("/")
            ]

    def find(self, name: str) -> Listed | None:
        key = self.prefix + name
        with self._explained():
            page = _client(self.access).list_objects_v2(Bucket=self.bucket, Prefix=key, MaxKeys=1)
        items = [item for item in page.get("Contents", ()) if item["Key"] == key]
        return _listed(name, items[0]["Size"], items[0]) if items else None

    def check(self, file: Listed) -> None:
        """Every read has done that already."""

    def _blocks(self, file: Listed, start: int, stop: int) -> Generator[bytes, None, None]:
        with self._explained(file):
            answer = _client(self.access).get_object(
                Bucket=self.bucket,
                Key=self.prefix + file.name,
                Range=f"bytes={start}-{stop - 1}",
                IfMatch=file.stamp,
            )
            with closing(answer["Body"]) as body:
                yield from body.iter_chunks(BLOCK_BYTES)

    @contextmanager
    def _explained(self, file: Listed | None = None) -> Iterator[None]:
        from botocore import exceptions

        where = f"cannot read s3://{self.bucket}/{self.prefix}{file.name if file else ''}"
        advice = "Check the path, and the endpoint and credentials of the connection or of AWS."
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if file and status in (404, 412, 416):
                raise changed(file) from None
            kind = TransientError if status >= 500 or status == 429 else LoadError
            raise kind(f"{where}: {error}. {advice}") from None
        except (
            exceptions.NoCredentialsError,
            exceptions.ParamValidationError,
            ValueError,
        ) as error:
            raise LoadError(f"{where}: {error}. {advice}") from None
        except exceptions.BotoCoreError as error:
            raise TransientError(f"{where}: {error}. {advice}") from None


def _listed(name: str, size: int, item: Any) -> Listed:
    return Listed(name, size, item["LastModified"].timestamp(), item["ETag"])


@cache
def _client(access: S3Access) -> Any:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    return boto3.Session(profile_name=access.profile).client(
        "s3",
        endpoint_url=access.endpoint_url,
        region_name=access.region,
        aws_access_key_id=access.access_key_id,
        aws_secret_access_key=access.secret_access_key,
        aws_session_token=access.session_token,
        verify=access.verify,
        config=Config(connect_timeout=15, signature_version=UNSIGNED if access.unsigned else None),
    )
