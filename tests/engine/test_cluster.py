"""A real scheduler, worker processes, an S3 stand-in and a web server, all on 127.0.0.1."""

import contextlib
import functools
import gzip
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import streamfit
from streamfit.engine.plan import plan
from streamfit.engine.reader import Reader
from streamfit.engine.summing import blank_model, sum_rows
from streamfit.errors import FileError, MissingPackageError
from streamfit.options.reading import Reading
from streamfit.options.running import Running

ROWS = 20_000
ASKED = {"x": ["t", "u"], "y": "v", "by": "id", "weight": "w"}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)


@pytest.fixture(scope="module")
def bucket():
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        s3 = s3fs.S3FileSystem()
        s3.mkdir("logs")
        yield s3
    server.stop()


@pytest.fixture(scope="module")
def client(bucket):
    """It needs the bucket's environment, which the workers inherit."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": NO_DASHBOARD}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    rng = np.random.default_rng(1)
    t, u = 1.7e9 + np.arange(ROWS) / 10, rng.normal(size=ROWS)
    columns = {"t": t, "u": u, "v": t / 7 + u + rng.normal(size=ROWS), "id": np.arange(ROWS) % 3, "w": u * u}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    text = "t,u,v,id,w,note\n" + "".join(",".join(map(str, row)) + ',"a\nb"\n' for row in rows)
    (folder / "a.csv").write_text(text)
    (folder / "b.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    pq.write_table(pa.table(columns), folder / "c.parquet", row_group_size=2000)
    return folder


def assert_same(fits, expected):
    assert list(fits) == list(expected)
    for key, fit in expected.items():
        assert fits[key].n == fit.n
        assert [t.estimate for t in fits[key].terms] == pytest.approx(
            [t.estimate for t in fit.terms], rel=1e-15
        )


def test_the_cluster_gives_the_answer_of_one_machine(client, folder):
    assert_same(streamfit.fit(folder / "*", client=client, **ASKED), streamfit.fit(folder / "*", **ASKED))


def test_the_command_saves_what_the_cluster_found(client, folder, tmp_path):
    arguments = ["fit", folder / "*", "-x", "t", "-y", "v", "--json", "--save", tmp_path / "state"]
    arguments += ["--scheduler", client.scheduler.address]
    done = subprocess.run([sys.executable, "-m", "streamfit", *arguments], capture_output=True, check=True)
    local = streamfit.fit(folder / "*", "t", "v")
    assert json.loads(done.stdout)["slope"] == pytest.approx(local.slope, rel=1e-15)
    assert streamfit.load(tmp_path / "state").n == local.n == 3 * ROWS


def test_a_bad_row_has_its_true_line(client, folder, tmp_path):
    (tmp_path / "a.csv").write_text((folder / "a.csv").read_text() + "1,2,3.4.5,0,1,c\n")
    with pytest.raises(streamfit.DataError, match=rf"line {2 * ROWS + 2}\b"):
        streamfit.fit(tmp_path / "a.csv", "t", "v", client=client)


def test_a_worker_is_killed_in_mid_run(client, folder, tmp_path):
    marker = str(tmp_path / "killed")

    class Fatal:
        def add(self, batch):
            if batch.x[0].values[-1] > 1.7e9 + ROWS / 15:
                with contextlib.suppress(FileExistsError):  # only the first worker to get here
                    os.mkdir(marker)
                    os.kill(os.getpid(), signal.SIGKILL)

        def merge(self, later):
            pass

    planned = plan(folder / "*", Reading(x=("t",), y="v"))
    summed = sum_rows(Reader(planned, Running(client=client)), blank_model(planned), Fatal)
    assert os.path.exists(marker)
    assert_same({"": summed.model.fit()}, {"": streamfit.fit(folder / "*", "t", "v")})
    client.wait_for_workers(2)


def test_a_worker_of_another_version_is_refused(client, folder, monkeypatch):
    monkeypatch.setattr("streamfit.engine.cluster.__version__", "0.0.1")
    with pytest.raises(MissingPackageError, match=r"has streamfit .*install streamfit 0.0.1"):
        streamfit.fit(folder / "a.csv", "t", "v", client=client)


def test_a_worker_without_streamfit_is_refused(client, folder):
    client.run(lambda: sys.modules.update(hidden=sys.modules.get("streamfit"), streamfit=None))
    try:
        with pytest.raises(MissingPackageError, match="has no working streamfit"):
            streamfit.fit(folder / "a.csv", "t", "v", client=client)
    finally:
        client.run(lambda: sys.modules.update(streamfit=sys.modules.pop("hidden")))
        client.run(lambda: sys.modules["streamfit"] is None and sys.modules.pop("streamfit"))


def test_an_unreachable_scheduler(folder, monkeypatch):
    monkeypatch.setattr("streamfit.engine.cluster.PATIENCE", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(FileError, match="cannot reach a Dask scheduler"):
            streamfit.fit(folder / "a.csv", "t", "v", scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_s3_is_read_by_ranges_here_and_on_workers(bucket, client, folder):
    for path in folder.iterdir():
        bucket.pipe(f"logs/all/{path.name}", path.read_bytes())
    expected = streamfit.fit(folder / "*", **ASKED)
    assert len(plan("s3://logs/all/a.csv", Reading(x=("t",), y="v")).parts(2)) > 1
    assert_same(streamfit.fit("s3://logs/all/*", **ASKED), expected)
    assert_same(streamfit.fit("s3://logs/all/*", client=client, **ASKED), expected)
    assert_same(streamfit.fit("s3://logs/all", **ASKED), expected)


def test_a_folder_of_objects_is_updated_on_workers(bucket, client, tmp_path):
    bucket.pipe({"logs/daily/_SUCCESS": b"done", "logs/daily/day=1/a.csv": b"x,y\n1,2\n2,4\n"})
    options = {"x": "x", "y": "y", "update": tmp_path / "state", "client": client}
    assert [streamfit.fit("s3://logs/daily/", **options).n for _ in range(2)] == [2, 2]
    bucket.pipe("logs/daily/day=1/a.csv", b"x,y\n1,2\n2,4\n3,6\n")
    assert streamfit.fit("s3://logs/daily/", **options).n == 3


@pytest.mark.parametrize("on_workers", [False, True])
def test_an_object_that_changes_or_vanishes_is_an_error(bucket, client, on_workers):
    bucket.pipe("logs/a.csv", b"x,y\n1,2\n2,3\n")
    planned = plan("s3://logs/a.csv", Reading())
    bucket.pipe("logs/a.csv", b"x,y\n1,2\n2,9\n")
    with pytest.raises(FileError, match=r"s3://logs/a\.csv changed"):
        sum_rows(Reader(planned, Running(client=client if on_workers else None)), blank_model(planned))
    bucket.rm("logs/a.csv")
    with pytest.raises(FileError, match=r"cannot read s3://logs/a\.csv"):
        sum_rows(Reader(planned, Running(client=client if on_workers else None)), blank_model(planned))


def test_a_web_server_without_ranges_and_a_url_with_secrets(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://me:secret@127.0.0.1:{server.server_port}/{{}}?token=secret"
        fit = streamfit.fit([url.format(path.name) for path in folder.iterdir()], "t", "v")
        with pytest.raises(FileError, match="404") as refusal:
            streamfit.fit(url.format("absent.csv"))
        server.shutdown()
    assert_same({"": fit}, {"": streamfit.fit(folder / "*", "t", "v")})
    assert "secret" not in f"{fit} {refusal.value}"


@pytest.mark.parametrize(
    ("module", "options", "advice"),
    [
        ("gcsfs", [], "pip install gcsfs"),
        ("distributed", ["--scheduler", "tcp://127.0.0.1:0"], "streamfit[dask]"),
    ],
)
def test_a_missing_package_gives_the_command_that_installs_it(folder, module, options, advice):
    program = f"import sys; sys.modules[{module!r}] = None; from streamfit.cli import main; main()"
    arguments = ["fit", folder / "a.csv" if options else "gs://logs/a.csv", "-x", "t", "-y", "v", *options]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert advice in done.stderr
