import shutil
import statistics
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamfit.views.web.metrics import label_names


def scrape(watch):
    """The samples by name and labels, after the checks that every scrape has to pass."""
    response = watch.request("/metrics")
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    if not (promtool := shutil.which("promtool")):
        pytest.skip("promtool is not installed")
    check = subprocess.run([promtool, "check", "metrics"], input=response.text.encode(), capture_output=True)
    assert (check.returncode, check.stderr) == (0, b"")
    samples = [
        sample for family in text_string_to_metric_families(response.text) for sample in family.samples
    ]
    found = {(s.name.removeprefix("streamfit_"), *s.labels.values()): s.value for s in samples}
    assert len(found) == len(samples), "promtool does not notice duplicates"
    return found


def test_the_figures(tanks):
    found = scrape(tanks)
    kept = [
        (r["time"], r["level"]) for r in tanks.readings if r["tank"] == "<script>" and r["time"] % 60 == 0
    ]
    slope, intercept = statistics.linear_regression(*zip(*kept, strict=True))
    assert found["slope", "<script>"] == pytest.approx(slope, rel=1e-12)
    assert found["intercept", "<script>"] == pytest.approx(intercept, rel=1e-12)
    assert found["slope_low", "<script>"] < slope < found["slope_high", "<script>"]
    counts = [
        found[name, "<script>"] for name in ("rows_total", "missing_total", "outliers_total", "fit_rows")
    ]
    assert counts == [62, 1, 1, 60]
    silence = found["report_timestamp_seconds",] - found["last_seen_timestamp_seconds", "<script>"]
    assert found["threshold_remaining_seconds", "<script>"] + silence == pytest.approx(141 * 60, abs=5)
    assert found["threshold_remaining_seconds", "empty"] == 0
    assert [found["alert", tank] for tank in ("steady", "<script>", "empty")] == [0, 1, 2]
    assert found["last", "empty"] == 61.5


def test_what_is_undefined_is_left_out(tanks):
    found = scrape(tanks)
    assert found["status", "warming up", "new"] == found["rows_total", "new"] == 1
    assert not found.keys() & {
        ("slope", "new"),
        ("intercept", "new"),
        ("threshold_remaining_seconds", "steady"),
    }


def test_any_name_makes_a_valid_label(served):
    sensors = ['say "hi"', "back\\slash", 'a"} 1\nfake_metric 2', "température", "<script>"]
    watch = served("-x", "x", "-y", "y", "--by=sensorId", "--by=status")
    assert scrape(watch)["series",] == 0
    watch.send({"x": x, "y": 2 * x, "sensorId": name, "status": "on"} for name in sensors for x in range(3))
    slopes = {key[1:]: value for key, value in scrape(watch).items() if key[0] == "slope"}
    assert slopes == {("on", name): 2 for name in sensors}


def test_several_x_give_coefficients(served):
    watch = served("-x", "a", "-x", "b", "-y", "y")
    found = scrape(watch.send({"a": a, "b": a * a, "y": 1 + 2 * a + 3 * a * a} for a in range(9)))
    assert [found["intercept",], found["coefficient", "a"], found["coefficient", "b"]] == pytest.approx(
        [1, 2, 3]
    )
    assert ("slope",) not in found


def test_a_field_is_a_label_only_where_there_are_several(served):
    watch = served("-x", "x", "--by=field")
    watch.send({"x": x, "field": "south", "rain": 3 * x} for x in range(3))
    assert 'streamfit_slope{field="south"} 3.0' in watch.request("/metrics").text
    watch.rows += 3
    watch.send({"x": x, "field": "north", "rain": x, "wind": 2 * x} for x in range(3))
    slopes = {key[1:]: value for key, value in scrape(watch).items() if key[0] == "slope"}
    assert slopes == {("rain", "north"): 1, ("wind", "north"): 2, ("rain", "south"): 3}


def test_label_names_are_valid_and_distinct():
    columns = ["tags.room", "Tags Room", "2", "__name__", "温度", "le", "deviceID"]
    wanted = ["tags_room", "group_tags_room", "group_2", "name", "group", "group_le", "device_id"]
    assert label_names(columns) == wanted
