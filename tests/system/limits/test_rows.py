"""Every row of docs/limits.md has a trial, in this directory or in tests/unit.

A trial names its row in a comment: "limit: ", the section's heading, ": " and the row's first cell,
or enough of the start of each to tell it from the others.
"""
import re

from harness import SOURCE


def rows():
    for section in (SOURCE / "docs/limits.md").read_text().split("\n## ")[1:]:
        for table in re.findall(r"^\|-.*\n((?:\|.*\n)+)", section + "\n", re.MULTILINE):
            for line in table.splitlines():
                yield section.split("\n")[0], line.split("|")[1].strip()


def test_rows_and_trials_name_each_other():
    untried = set(known := list(rows()))
    for source in [*SOURCE.glob("tests/unit/*.c"), *SOURCE.glob("tests/system/limits/*.py")]:
        for heading, cell in re.findall(r"[#*] limit: (.+?): (.+?)(?: \*/)?$", source.read_text(),
                                        re.MULTILINE):
            named = [row for row in known if row[0].startswith(heading) and row[1].startswith(cell)]
            named = [row for row in named if row[1] == cell] or named
            assert len(named) == 1, f"{source.name}: '{heading}: {cell}' names {named}"
            untried -= set(named)
    assert not untried, "\n".join(map(": ".join, sorted(untried)))
