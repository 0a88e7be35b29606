import time


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_a_file_is_read_from_its_start_and_half_a_line_waits(running, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("Boiler room\nt,v\n1,10\n2,2")
    watch = running(log, y="v")
    watch.counts(rows=1)
    append(log, "0\n3,30\n")
    fit = watch.counts(rows=3).series[0].fit
    assert (fit.n, fit.slope, fit.bad) == (3, 10, 0)


def test_a_file_may_appear_later(running, tmp_path):
    watch = running(tmp_path / "log")
    watch.says("does not exist yet")
    (tmp_path / "log").write_text("5\n")
    assert watch.counts(rows=1).series[0].fit.n == 1


def test_rotation_loses_nothing_and_a_new_header_is_obeyed(running, tmp_path):
    log, old = tmp_path / "log", tmp_path / "log.1"
    log.write_text("t,v\n1,10\n")
    watch = running(log, x="t", y="v")
    watch.counts(rows=1)
    log.rename(old)
    log.touch()
    time.sleep(0.1)
    append(old, "2,20\n")  # the writer has not yet reopened
    append(log, "3,30\n")
    watch.counts(rows=3)
    log.rename(old)
    log.write_text("v,t\n40,4\n")
    fit = watch.counts(rows=4).series[0].fit
    assert (fit.n, fit.slope, fit.intercept, fit.bad) == (4, 10, 0, 0)


def test_a_truncation_is_seen_even_when_the_file_has_outgrown_it(running, tmp_path):
    log = tmp_path / "log"
    log.write_text("1,10\n2,20\n")
    watch = running(log)
    watch.counts(rows=2)
    with open(log, "r+") as file:
        file.write("3,30\n4,40\n5,50\n")
    fit = watch.counts(rows=5).series[0].fit
    assert (fit.n, fit.slope) == (5, 10)
    watch.says("gap")


def test_a_file_saved_anew_with_more_lines_is_not_counted_twice(running, tmp_path):
    log, draft = tmp_path / "log", tmp_path / "draft"
    log.write_text("1,10\n2,20\n")
    watch = running(log)
    watch.counts(rows=2)
    draft.write_text("1,10\n2,20\n3,30\n")
    draft.replace(log)
    assert watch.counts(rows=3).totals.rows == 3


def test_old_lines_have_no_time_of_arrival(running, tmp_path):
    log = tmp_path / "log"
    log.write_text("20.5\n20.6\n20.7\n")
    watch = running(log)
    watch.counts(rows=3)
    append(log, "20.8\n")
    (series,) = watch.counts(rows=4).series
    assert (series.fit.n, series.counts.untimed) == (1, 3)
