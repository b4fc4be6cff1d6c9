"""The manual runs as written, and prints what it shows. `make docs` checks its links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pymoo_offpolicy.cli import PROGRAM, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?%?")


def name(page):
    return page.relative_to(ROOT).as_posix()


def value_and_last_digit(number):
    scale = 0.01 if number.endswith("%") else 1
    digits = number.removesuffix("%").replace(",", "")
    return scale * float(digits), scale / 10 ** len(digits.partition(".")[2])


def agree(shown, printed):
    """Whether two outputs have the same words, and numbers that differ as by rounding."""
    if NUMBER.sub(" # ", shown).split() != NUMBER.sub(" # ", printed).split():
        return False
    numbers = [map(value_and_last_digit, NUMBER.findall(text)) for text in (shown, printed)]
    return all(
        b == pytest.approx(a, rel=0.03, abs=1.001 * min(a_digit, b_digit, 0.01))
        for (a, a_digit), (b, b_digit) in zip(*numbers, strict=True)
    )


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("gain  +0.012 (31%) of 2,045", "gain +0.013 (32%)\nof 2,051", True),
        ("-0.000", "+0.000", True),
        ("0.012", "0.014", False),
        ("+0.012", "-0.012", False),
        ("31%", "33%", False),
        ("0.6", "0.5", False),
        ("[0 1]", "[1 1]", False),
        ("0.5", "0.5 0.5", False),
        ("Yes: policy-2", "No: policy-2", False),
        ("", "0.5", False),
    ],
)
def test_outputs_agree_only_up_to_rounding(shown, printed, expected):
    assert agree(shown, printed) is expected


def abridged(printed, like):
    """The output as a page shows it: only its first paragraphs, if `like` ends in one of dots."""
    printed = re.sub(r" +$", "", printed, flags=re.MULTILINE)
    *shown, last = like.split("\n\n")
    if shown and last == "...\n":
        return "\n\n".join([*printed.rstrip().split("\n\n")[: len(shown)], last])
    return printed


def run(example, names):
    if example["language"] == "python":
        exec(example["code"], names)
        return
    for line in example["code"].replace("\\\n", "").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == PROGRAM
            assert main(words[1:]) == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=name
)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names, stale = page.read_text("utf-8"), {"__name__": "__main__"}, []
    for example in EXAMPLE.finditer(text):
        run(example, names)
        printed = abridged(capsys.readouterr().out, like=example["shown"] or "")
        if example["shown"] is not None and not agree(example["shown"], printed):
            stale.append((example, printed))
    for example, printed in reversed(stale):
        text = text[: example.start("shown")] + printed + text[example.end("shown") :]
    if os.environ.get("REFRESH"):
        page.write_text(text, "utf-8")
    assert page.read_text("utf-8") == text, "if the new output is right, run again with REFRESH=1"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_printed_value_hides_in_a_comment(page):
    assert not re.findall(r"^ *print\(.*  # .*\d.*", page.read_text("utf-8"), re.MULTILINE)


def test_the_readme_links_to_pages_that_exist():
    readme = (ROOT / "README.md").read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", readme):
        assert (ROOT / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_demo_nearly_reaches_the_front_and_writes_no_progress_into_a_pipe(tmp_path):
    command = [sys.executable, ROOT / "examples" / "benchmark.py", tmp_path / "front.png"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert float(re.match(rb"Share of .*\n +the default: +([\d.]+)%", done.stdout)[1]) > 90
    assert b"\r" not in (done.stdout + done.stderr).replace(b"\r\n", b"")
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")
