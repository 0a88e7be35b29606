import os

import pytest

import streamfit
from streamfit.errors import FileError
from streamfit.paths import shown
from streamfit.sources.files import find, partitions_in


def write(path, *xs):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x,y\n" + b"".join(b"%d,%d\n" % (x, 2 * x) for x in xs))
    return path


def test_a_file_counts_once_by_whatever_name(tmp_path):
    file = write(tmp_path / "a.csv", 1, 2, 3)
    os.link(file, tmp_path / "b.csv")
    names = [file, file, tmp_path / "." / "a.csv", file.as_uri(), tmp_path / "*.csv", tmp_path]
    assert streamfit.fit(names).n == 3


def test_a_file_url_names_one_file(tmp_path):
    odd = write(tmp_path / "run[1] ü.csv", 1, 2, 3)
    write(tmp_path / "run1 ü.csv", 1, 2)
    assert [streamfit.fit(url).n for url in (f"file://{odd}", odd.as_uri())] == [3, 3]
    assert streamfit.fit(f"file://{tmp_path}/run*.csv").n == 5


def test_a_folder_gives_its_data_files_in_order(tmp_path):
    data = ["_day=1/a", "part2.csv", "part10.csv", "site=a%2Fb/year=2026/part-0.csv.gz"]
    others = [
        "_SUCCESS",
        ".part2.csv.crc",
        "README.md",
        "fit.state",
        "_temporary/0/a.csv",
        ".git/a",
        "~$a.xlsx",
    ]
    for name in data + others:
        write(tmp_path / name, 1)
    found = find(tmp_path)
    assert [os.path.relpath(file.name, tmp_path).replace(os.sep, "/") for file in found] == data
    assert found[-1].partitions == {"site": "a/b", "year": "2026"}
    assert len(find(tmp_path / "site=*")) == 1
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileError, match="holds no data file"):
        find(tmp_path / "empty")


def test_links_in_a_circle_are_read_once(tmp_path):
    write(tmp_path / "below" / "a.csv", 1, 2)
    (tmp_path / "below" / "up").symlink_to(tmp_path)
    assert len(find(tmp_path)) == 1


def test_only_folders_are_partitions():
    assert partitions_in("d/site=__HIVE_DEFAULT_PARTITION__/n=1.csv") == {"site": None}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:s3cret@host/a.csv?sig=s3cret", "https://host/a.csv"),
        ("ftp://me:s3/c@ret@host/a.csv", "ftp://host/a.csv"),
        ("https://host:8000/pkg@1.2/a.csv", "https://host:8000/pkg@1.2/a.csv"),
    ],
)
def test_secrets_are_left_out_of_a_url(url, expected):
    assert shown(url) == expected
