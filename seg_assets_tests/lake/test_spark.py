"""Spark reads from our files the dates that were written, those before 1582 too."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.slow

OLD = pa.table(
    {
        "day": [date(1, 1, 1), date(1500, 3, 1)],
        "instant": [datetime(1, 1, 2, tzinfo=UTC), datetime(1500, 3, 1, 12, tzinfo=UTC)],
    }
)


@pytest.fixture
def spark(tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    session = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.warehouse.dir", str(tmp_path / "warehouse"))
        .config("spark.sql.session.timeZone", "UTC")
        # The default of Spark 3.
        .config("spark.sql.parquet.datetimeRebaseModeInRead", "EXCEPTION")
        .getOrCreate()
    )
    yield session
    session.stop()


def test_old_dates_are_neither_refused_nor_shifted(sandbox, spark):
    pq.write_table(OLD, given := sandbox.folder / "old.parquet")
    sandbox.write(tables={"t": {"source": {"path": given.name, "settle_seconds": 0}}}).run()

    def read(*paths):
        frame = spark.read.parquet(*paths).selectExpr("string(day)", "string(instant)")
        return sorted(map(tuple, frame.collect()))

    with pytest.raises(Exception, match="READ_ANCIENT_DATETIME"):
        read(str(given))
    assert read(*sandbox.delta().file_uris()) == [
        ("0001-01-01", "0001-01-02 00:00:00"),
        ("1500-03-01", "1500-03-01 12:00:00"),
    ]
