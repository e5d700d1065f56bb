"""The benchmarks still run, and report in both forms. Their figures are not judged here."""
import json

from harness import SOURCE, run


def test_quick_rows_give_a_table_and_json(tmp_path):
    table = run(SOURCE / "contrib/bench", "--quick", "--json", tmp_path / "out", "mix", "threads",
                "answers", timeout=240).stdout
    results = json.loads((tmp_path / "out").read_text())["results"]
    assert len(results) == 4
    for result in results:
        assert result["name"] in table
        assert result["value"] > 0 and result["peer_value"] > 0
        target = result["target"]
        assert result["met"] == (target and result["ratio"] >= float(target.split()[-1]))
