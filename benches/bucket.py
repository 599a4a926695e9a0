"""Puts a workload in an S3 bucket for the length of a race."""

import os
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import latency

VARIABLES = ["AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


@contextmanager
def uploaded(data: Path, bucket: str, milliseconds: float) -> Iterator[str]:
    """Gives the URL of a copy of `data` in a new folder, and removes that folder afterwards."""
    # Imported late: this process's size is the floor of every peak that it measures.
    from pyarrow import fs

    if missing := [name for name in VARIABLES if not os.environ.get(name)]:
        sys.exit(f"--bucket needs {', '.join(missing)}")
    endpoint, region, key, secret = (os.environ[name] for name in VARIABLES)
    # The racers inherit these. Both are set, since tieout prefers the first and its peers read the second.
    raced = latency.delayed(endpoint, milliseconds) if milliseconds else endpoint
    os.environ.update(AWS_ENDPOINT_URL_S3=raced, AWS_ENDPOINT_URL=raced)
    s3 = fs.S3FileSystem(
        endpoint_override=endpoint, region=region, access_key=key, secret_key=secret, allow_bucket_creation=True
    )
    folder = f"{bucket}/race-{uuid.uuid4().hex}"
    s3.create_dir(folder)

    def upload(file: Path) -> None:
        with s3.open_output_stream(f"{folder}/{file.relative_to(data)}") as stream:
            stream.write(file.read_bytes())

    try:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(upload, data.glob("*/*")))
        yield f"s3://{folder}"
    finally:
        s3.delete_dir(folder)
