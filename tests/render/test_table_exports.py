"""CSV, Parquet, the regions and the partitioned dataset, which are written as calls are read."""

import fcntl
import io
import json
import os
import resource
import urllib.parse
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest
from handmade import File
from helpers import error_line, needs, perfzone, python
from varied_calls import cramp, varied_recording

from perfzone.cli.export import export
from perfzone.cli.support.terminal import UsageError
from perfzone.recording import sorting
from perfzone.render import parquet

HOUR_NS = 3600 * 10**9
MIDNIGHT_NS = 1_798_761_600 * 10**9  # the start of 2027
AWKWARD_NAMES = ["../../up", "a/b", "a=b%41", "*?[x]", ".", "NULL", "two\nlines", "é 漢", "'\"\\"]
LONG_NAMES = ["漢" * 200 + "1", "漢" * 200 + "2"]


@pytest.fixture
def export_here(monkeypatch):
    """The command, in this process, with the limits of a huge recording."""
    cramp(monkeypatch)
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 5000)
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    return export


def write_fleet(names=("parse", "render")):
    """Each of two hosts has a call of each name at 22:00, 23:00, 00:00 and 01:00, and the call that
    is the nth of those four lasts n microseconds."""
    for pid, host in enumerate(("web-1", "web-2")):
        file = File(pid=pid, start_wall_ns=MIDNIGHT_NS - 2 * HOUR_NS)
        file.properties.append(f"host={host}")
        thread = file.thread()
        for hour in range(4):
            for place, name in enumerate(names):
                start_ns = hour * HOUR_NS + place * 10_000
                thread.begin(name, start_ns)
                if hour:
                    thread.tag("route", f"/items/{hour % 2}")
                thread.end(start_ns + (hour + 1) * 1000)
        file.write(f"rec/{host}.pzr")


def listing(directory):
    paths = Path(directory).rglob("*")
    return {str(path): path.is_file() and path.read_bytes() for path in paths}


def partitions(directory):
    """How many rows each file has, by its directory."""
    files = [path for path in Path(directory).rglob("*") if path.is_file()]
    found = {
        str(file.parent.relative_to(directory)): pyarrow.parquet.read_metadata(file).num_rows
        for file in files
    }
    assert len(found) == len(files)
    return found


def test_parquet_is_one_file_with_the_table_of_calls(export_here):
    recording = varied_recording()
    export_here(recording.path, output="calls.parquet")
    file = pyarrow.parquet.ParquetFile("calls.parquet")
    assert file.num_row_groups > 3
    assert file.read() == recording.calls()


def test_a_column_that_repeats_for_a_while_keeps_its_later_values(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 2)
    durations_ns = list(range(40))  # A footer has another form for lists of 15 or more.
    table = pa.table(
        {
            "name": ["a"] * 30 + [None] * 4 + ["b"] * 6,
            "duration_ns": durations_ns,
            "self_ns": [*durations_ns[:21], *[None] * 19],
            "tag.zero": [0.0] * 20 + [-0.0] * 20,
        }
    )
    file = io.BytesIO()
    assert parquet.write_parquet(table.schema, [table], file) == 40
    found = pyarrow.parquet.ParquetFile(file)
    assert repr(found.read().to_pydict()) == repr(table.to_pydict())
    copied = found.metadata.row_group(5).column(2)
    assert copied.path_in_schema == "self_ns"
    assert (copied.statistics.min, copied.statistics.max) == (10, 11)


def test_csv_has_every_row_once_under_one_header(export_here):
    recording = varied_recording()
    export_here(recording.path, output="calls.csv")
    found, table = pyarrow.csv.read_csv("calls.csv"), recording.calls()
    assert found.column_names == table.column_names
    columns = ["name", "call_id", "duration_ns", "timestamp"]
    assert found.select(columns).to_pydict() == table.select(columns).to_pydict()


def test_regions_come_in_the_order_of_their_ends(export_here):
    recording = varied_recording()
    export_here(recording.path, output="calls.jsonl")
    lines = map(json.loads, Path("calls.jsonl").read_text().splitlines())
    calls = recording.calls().select(["name", "at_ns", "duration_ns"]).drop_null().to_pylist()
    calls.sort(key=lambda call: call["at_ns"] + call["duration_ns"])
    expected = [(call["name"], call["duration_ns"] / 1e6) for call in calls]
    assert [(line["region_name"], line["time_ms"]) for line in lines] == expected


def test_the_regions_of_ranks_are_merged_however_far_apart_they_are(export_here, monkeypatch):
    monkeypatch.setattr(sorting, "MEMORY_BYTES", 20_000)
    for rank, calls in enumerate((500, 400)):
        file = File(pid=rank)
        file.properties.append(f"rank={rank} 3")
        thread = file.thread()
        for number in range(calls):
            start_ns = rank * HOUR_NS + number * 10**7
            thread.call("ab"[number % 2], start_ns, start_ns + (number + rank) * 1000)
        file.write(f"rec/{rank}.pzr")
    export_here(Path("rec"), output="calls.jsonl")
    lines = list(map(json.loads, Path("calls.jsonl").read_text().splitlines()))
    assert [line["region_name"][0] for line in lines] == ["a", "b"] * 250
    assert [line["time_ms"] for line in lines] == [
        [number / 1000, (number + 1) / 1000 if number < 400 else None, None]
        for number in range(500)
    ]


def test_a_directory_gets_a_dataset_by_date_and_host():
    write_fleet()
    perfzone("export", "rec", "-o", "calls/")
    assert partitions("calls") == {
        f"date={date}/host={host}": 4
        for date in ("2026-12-31", "2027-01-01")
        for host in ("web-1", "web-2")
    }
    perfzone("export", "rec", "-o", "one.parquet")
    whole = pyarrow.parquet.read_table("one.parquet")
    found = pyarrow.parquet.read_table("calls").select(whole.column_names).cast(whole.schema)
    assert found.sort_by("call_id") == whole.sort_by("call_id")


def test_a_dataset_can_be_partitioned_by_hour_and_by_tag():
    write_fleet()
    perfzone("export", "rec", "-o", "calls", "--partition-by", "route,hour")
    assert partitions("calls") == {
        "route=__HIVE_DEFAULT_PARTITION__/hour=22": 4,
        "route=%2Fitems%2F1/hour=23": 4,
        "route=%2Fitems%2F0/hour=00": 4,
        "route=%2Fitems%2F1/hour=01": 4,
    }


def test_each_partition_is_one_file_in_the_order_of_time(export_here):
    recording = varied_recording()
    export_here(recording.path, output="calls", partition_by="zone")
    table = recording.calls()
    assert len(partitions("calls")) == len(table["name"].unique())
    for file in Path("calls").rglob("*.parquet"):
        name = urllib.parse.unquote(file.parent.name.removeprefix("zone="))
        expected = table.filter(table["name"].to_numpy() == name)
        assert pyarrow.parquet.ParquetFile(file).read() == expected


def test_many_partitions_need_few_descriptors():
    write_fleet([f"zone {number}" for number in range(40)])
    perfzone(
        *("export", "rec", "-o", "calls", "--partition-by", "zone"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert list(partitions("calls").values()) == [8] * 40


def test_any_name_makes_one_safe_directory():
    write_fleet(AWKWARD_NAMES + LONG_NAMES)
    Path("deep").mkdir()
    perfzone("export", "rec", "-o", "deep/calls", "--partition-by", "zone")
    assert os.listdir("deep") == ["calls"]
    found = partitions("deep/calls")
    assert len(found) == len(AWKWARD_NAMES + LONG_NAMES)
    assert all(name.isascii() and name.isprintable() and "/" not in name for name in found)
    table = pyarrow.dataset.dataset("deep/calls", partitioning="hive").to_table()
    zones = dict(zip(table["name"].to_pylist(), table["zone"].to_pylist(), strict=True))
    assert all(zones[name] == name for name in AWKWARD_NAMES)
    assert all(zones[name].startswith("漢" * 20) for name in LONG_NAMES)


def test_a_dataset_with_no_calls_still_has_the_columns():
    write_fleet()
    result = perfzone("export", "rec", "-o", "calls/", "--time", "10s:11s")
    assert "no call is in that part" in result.stderr
    assert partitions("calls") == {".": 0}
    assert "host" in pyarrow.parquet.read_table("calls").column_names


def test_an_export_replaces_the_earlier_one_and_nothing_else():
    write_fleet()
    perfzone("export", "rec", "-o", "calls/")
    Path("calls/date=2027-01-01/notes.txt").write_text("mine")
    Path("calls/.perfzone-drafts/date=1").mkdir(parents=True)  # as a killed export leaves it
    perfzone("export", "rec", "-o", "calls", "--partition-by", "zone")
    assert sorted(os.listdir("calls")) == ["date=2027-01-01", "zone=parse", "zone=render"]
    assert os.listdir("calls/date=2027-01-01") == ["notes.txt"]


def test_an_export_that_runs_out_of_room_loses_nothing():
    write_fleet()
    os.mkdir("out")
    perfzone("export", "rec", "-o", "out/calls/")
    perfzone("export", "rec", "-o", "out/calls.parquet")
    before = listing("out")
    result = python(
        """
        import resource
        from pathlib import Path
        from perfzone.cli.export import UsageError, export
        from perfzone.cli.support.lean_arrow import refuse_pandas

        refuse_pandas()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for output in ("out/calls", "out/new/", "out/calls.parquet"):
            try:
                export(Path("rec"), output=output)
            except UsageError as error:
                print(error)
    """,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert result.stdout.count("File too large") == 3
    assert listing("out") == before


def test_an_export_that_fails_as_it_moves_its_files_takes_them_back():
    write_fleet()
    perfzone("export", "rec", "-o", "calls/")
    Path("calls/date=2027-01-01/zone=render").write_text("in the way")
    before = listing(".")
    result = perfzone("export", "rec", "-o", "calls", "--partition-by", "date,zone", status=2)
    assert "cannot write calls" in error_line(result)
    assert listing(".") == before


def test_two_exports_do_not_share_a_directory():
    write_fleet()
    os.mkdir("calls")
    descriptor = os.open("calls", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    result = perfzone("export", "rec", "-o", "calls", status=2)
    os.close(descriptor)
    assert "another export is writing to calls" in error_line(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o rec", "rec has other files than a dataset"),
        ("-o rec/web-1.pzr/", "which is a file"),
        ("-o no/such/", "there is no directory no"),
        ("-o calls/ --format csv", "only Parquet goes to a directory"),
        ("--partition-by date", "add -o DIR"),
        ("-o calls --partition-by day", "try date, hour, host, rank, zone, route"),
        ("-o calls --partition-by date,", "cannot partition by ''"),
    ],
)
def test_a_wrong_request_for_a_dataset_changes_nothing(arguments, message):
    write_fleet()
    before = listing(".")
    assert message in error_line(perfzone("export", "rec", *arguments.split(), status=2))
    assert listing(".") == before


@pytest.mark.parametrize(("key", "message"), [("Status", "has a column"), ("a/b", "not safe")])
def test_a_tag_that_readers_would_mistake_cannot_partition(export_here, key, message):
    file = File()
    thread = file.thread()
    thread.begin("work", 0)
    thread.tag(key, 1)
    with pytest.raises(UsageError, match=message):
        export_here(file.load().path, output="calls", partition_by=key)


@needs("duckdb")
def test_duckdb_queries_the_dataset_and_the_batches():
    import duckdb

    import perfzone as pz

    write_fleet(AWKWARD_NAMES)
    perfzone("export", "rec", "-o", "calls", "--partition-by", "date,host,zone")
    # Only the partitions that are asked for may be read.
    max(Path("calls/date=2027-01-01/host=web-2").rglob("*.parquet")).write_text("ruined")
    query = """
        SELECT zone, name, sum(duration_ns), max("tag.route") FROM 'calls/**/*.parquet'
        WHERE date = '2027-01-01' AND host = 'web-1' GROUP BY ALL
    """
    expected = [(name, name, 7000, "/items/1") for name in AWKWARD_NAMES]
    assert sorted(duckdb.sql(query).fetchall()) == sorted(expected)
    counted = duckdb.from_arrow(pz.load("rec").batches("a/b")).aggregate("sum(duration_ns)")
    assert counted.fetchall() == [(20_000,)]


@needs("duckdb")
def test_duckdb_reads_a_file_of_many_row_groups_as_arrow_does(export_here):
    import duckdb

    recording = varied_recording()
    export_here(recording.path, output="calls.parquet")
    expected = recording.calls().drop_columns("timestamp")
    found = pa.table(duckdb.read_parquet("calls.parquet").arrow()).drop_columns("timestamp")
    assert found.to_pydict() == expected.to_pydict()


@needs("dask")
def test_dask_reads_the_dataset():
    import dask.dataframe

    write_fleet()
    perfzone("export", "rec", "-o", "calls/")
    calls = dask.dataframe.read_parquet("calls", filters=[("date", "==", "2027-01-01")])
    assert calls.npartitions == 2
    totals = calls.groupby(["host", "name"], observed=True)["duration_ns"].sum().compute()
    assert totals.to_dict() == {
        (host, name): 7000 for host in ("web-1", "web-2") for name in ("parse", "render")
    }
