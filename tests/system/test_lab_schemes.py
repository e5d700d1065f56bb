"""onionmq-lab schemes and multipath, as a researcher runs them."""
import json

import pytest

from harness import LAB, run

TIMES = {"seal_event_us", "seal_subscription_us", "add_subscription_us", "match_us", "growth",
         "key_change_us"}
EVENTS = "Site,Level\n" + "north,-1.25\nsouth,20.5\n" * 20


def schemes(*words):
    return json.loads(run(LAB, "schemes", "--json", *words).stdout)


def untimed(row):
    return {key: value for key, value in row.items() if key not in TIMES}


def test_every_scheme_runs_and_is_reported(tmp_path):
    size = "--subscriptions", 16, "--events", 20, "--seed", 7
    rows = schemes(*size, "--out", tmp_path)
    assert [row["scheme"] for row in rows] == "tokens ore aspe sde paillier trusted".split()
    assert len({row["matches"] - row["false_positives"] for row in rows}) == 1
    assert all(row["matches"] > 0 and row["false_negatives"] == 0 and TIMES < row.keys()
               for row in rows)
    page = (tmp_path / "report.html").read_text()
    assert "Matching time against subscriptions" in page and "Cost against leakage" in page
    assert untimed(schemes(*size, "--scheme", "ORE")[0]) == untimed(rows[1])


@pytest.mark.parametrize("filters, each", [
    ("level_min,level_max\n-1.25,20.5", 1),
    ("LEVEL min;Level max\r\n-1,24;20,49\r\n", 0),
    ("site,level\nnorth,\n,20.50", 1),
    ("site,level,level_max\nwest,,\n,20.504,\n,,-2\nnorth,20.5,", 0),
])
def test_a_researchers_tables(tmp_path, filters, each):
    (tmp_path / "events.csv").write_text("\ufeff" + EVENTS)
    (tmp_path / "filters.csv").write_text(filters)
    rows = schemes("--data", tmp_path / "events.csv", "--filters", tmp_path / "filters.csv",
                   "--scheme", "tokens", "--scheme", "ore")
    assert [row["matches"] - row["false_positives"] for row in rows] == [20 * each] * 2


@pytest.mark.parametrize("events, filters, words", [
    (EVENTS + "north,12x\n", "site\nnorth", "line 42: Level is '12x'"),
    (EVENTS + "north,\n", "site\nnorth", "line 42"),
    (EVENTS + "north,1,2\n", "site\nnorth", "more cells than headings"),
    (EVENTS.split("\n", 1)[1], "site\nnorth", "column 2 has no heading"),
    (EVENTS + "Total,385\n", "site\nnorth", "row of totals"),
    ("a\n1\n2\n", "a\n1", "from 4"),
    (EVENTS, "site_min\nnorth", "'site_min' names no column"),
    (EVENTS, "level\nhigh", "line 2: level is 'high'"),
], ids=["slip", "blank", "wide", "no headings", "total", "short", "heading", "bound"])
def test_a_bad_table_is_explained(tmp_path, events, filters, words):
    (tmp_path / "e.csv").write_text(events)
    (tmp_path / "f.csv").write_text(filters)
    assert words in run(LAB, "schemes", "--data", tmp_path / "e.csv", "--filters",
                        tmp_path / "f.csv", status=1).stderr


def test_wrong_usage():
    for words in [("schemes", "--scheme", "rot13"), ("schemes", "--subscriptions", 0),
                  ("schemes", "--filters", "f.csv"), ("multipath", "--paths", 2, "--threshold", 3)]:
        run(LAB, *words, status=2)


def test_multipath(tmp_path):
    rows = json.loads(run(LAB, "multipath", "--paths", 3, "--threshold", 2, "--trials", 500,
                          "--json", "--out", tmp_path).stdout)
    assert len(rows) == 6 and (tmp_path / "exposure.svg").exists()
    for row in rows:
        assert abs(row["exposed"] - row["expected"]) < 0.08 and row["messages"] == 9
