import gzip
import math
import os
import random
import re
import time

import pytest

from fastmap import InputError
from fastmap.formats import trec
from fastmap.ranking import evaluate

RUN = b"q1 Q0 a 1 2.5 tag\nq1 Q0 b#1 2 1e-3 tag\nq2 Q0 a 1 -7 tag\n"
ROWS = [("q1", "a", 2.5), ("q1", "b#1", 0.001), ("q2", "a", -7.0)]
MARK = b"\xef\xbb\xbf"


@pytest.fixture
def saved(tmp_path):
    def save(data, name="input.txt"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def rows(listing):
    return list(map(listing.row, range(len(listing))))


@pytest.mark.parametrize(
    "data",
    [
        RUN,
        RUN.rstrip(),
        RUN.replace(b"\n", b"\r\n"),
        RUN.replace(b"\n", b"\r"),
        RUN.replace(b" ", b" \t "),
        RUN.replace(b"\n", b" and a remark \n\n \t\n  "),
        MARK + RUN.replace(b"\nq2", b"\n" + MARK + b"q2"),
        b"# a comment\n" + RUN + b"#",
        RUN.replace(b"2.5", b"+02.5").replace(b"1e-3", b".001").replace(b"-7", b"-7."),
        gzip.compress(RUN[:20]) + gzip.compress(RUN[20:]),
    ],
)
def test_a_run_reads_alike_however_it_was_saved(saved, data):
    listing = trec.read(saved(data), "run", 2)
    assert (rows(listing), listing.tag) == (ROWS, "tag")


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("run", RUN + b"\n# c\nq3 Q0 a 1\t2\n", "input.txt: line 6: .* 5 fields, but a run line"),
        ("run", RUN.replace(b"-7", b"NaN"), "line 3: the score 'NaN' is not a number"),
        ("run", RUN.replace(b"2.5", b"2,5"), "line 1: the score '2,5'.*decimal point"),
        ("run", b"query Q0 doc rank score tag\n" + RUN, "line 1: .*heading, start it with #"),
        ("run", RUN.replace(b"b#1", b"b c"), "line 2: .*cannot hold spaces"),
        ("run", RUN.replace(b"b#1", b"chapter 7"), "line 2: .*cannot hold spaces"),
        ("run", RUN.replace(b"2.5", b"1 200.5"), "line 1: .*hold spaces"),
        ("run", RUN.replace(b"2.5", b'"2.5"'), "line 1: .*without quotes"),
        ("run", RUN.replace(b" ", b","), "line 1: .*spaces or tabs"),
        ("run", RUN.decode().encode("utf-16"), "line 1: .*UTF-16"),
        ("run", b"q1 0 a 1\n", "line 1: .*swapped"),
        ("qrels", RUN, "line 1: .*swapped"),
        ("qrels", b"q1 0 a yes\n", "line 1: the judgment 'yes' is not a number"),
        ("run", gzip.compress(RUN)[:-9], "gzip data stops short"),
        ("run", RUN + b"x" * (3 << 20), "at byte 56 is longer than the limit"),
    ],
    ids=range(15),
)
def test_a_bad_line_names_the_place_and_the_cause(saved, kind, data, message):
    with pytest.raises(InputError, match=message):
        trec.read(saved(data), kind, 2)


def test_a_duplicate_names_both_lines(saved):
    run = saved(b"# c\n" + RUN + b"\n\nq1 Q0 b#1 3 0 tag\n")
    with pytest.raises(InputError, match=r"line 7: duplicate document 'b#1' .*'q1'.* line 3$"):
        evaluate({"q1": {"a": 1}}, run)


def is_json_number(text):
    match = re.fullmatch(rb"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", text)
    return match and math.isfinite(float(text))


def plain_reading(data, kind):
    """The rows with their line numbers, or the number of the first bad line."""
    wanted, position = (4, 3) if kind == "qrels" else (6, 4)
    found = []
    for number, line in enumerate(data.splitlines(), 1):
        fields = line.removeprefix(MARK).split()
        if not fields or fields[0].startswith(b"#"):
            continue
        if len(fields) < wanted:
            return number
        last, *remark = re.split(rb"[\0-\x1f]", fields[wanted - 1], maxsplit=1)
        if not last or min(b"".join(fields[: wanted - 1])) < 0x20:
            return number
        may_remark = kind == "run" and is_json_number(fields[3]) and not is_json_number(last)
        if (remark or len(fields) > wanted) and not may_remark:
            return number
        try:
            value = float(fields[position].replace(b"_", b"?"))
        except ValueError:
            return number
        if math.isnan(value):
            return number
        query, document = (field.decode(errors="surrogateescape") for field in fields[0:3:2])
        found.append(((query, document, value), f"line {number}"))
    return found


def random_file(rng, kind):
    def number():
        return rng.choice(
            [
                repr(rng.gauss(0, 1) * 10.0 ** rng.randint(-320, 300)),
                f"{rng.uniform(-99, 99):.{rng.randrange(25)}f}",
                str(rng.getrandbits(rng.randint(1, 80))),
                rng.choice(["-0", ".5", "5.", "+1", "007", "-inf", "Infinity", "1e999", "1E+2"]),
            ]
        )

    def name():
        return "".join(rng.choices("ab0#é!", k=rng.choice([1, 2, 7, 8, 9, 16, 17])))

    queries, lines = [name() for _ in range(3)], []
    for _ in range(rng.randrange(30)):
        ending = [number()] if kind == "qrels" else ["1", number(), *["tag"] * rng.randint(1, 2)]
        fields = [rng.choice(queries), "0", name(), *ending] * (rng.random() < 0.9)
        gap = rng.choice([" ", " ", "\t", " \t\v\f"])
        lines.append(gap.join(fields) + rng.choice(["\n", "\n", "\r\n", "\r", " \n"]))
    data = bytearray("".join(lines).encode())
    for _ in range(rng.choice([0, 0, 1, 3])):
        place = rng.randint(0, len(data))
        junk = rng.choice([b"", b" ", b"\n", b"\r", b"\0", b"_", b"nan", MARK, rng.randbytes(2)])
        data[place : place + rng.randrange(4)] = junk
    return bytes(data)


def test_fuzzed_files_read_as_in_plain_python(saved, monkeypatch):
    """Set FUZZ_SECONDS to go on past the first seeds."""
    deadline, seed = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0)), 0
    while (seed := seed + 1) <= 500 or time.monotonic() < deadline:
        rng = random.Random(seed)
        kind = rng.choice(["qrels", "run"])
        data = random_file(rng, kind)
        longest = max(map(len, data.splitlines(keepends=True)), default=1)
        monkeypatch.setattr(trec, "BLOCK_BYTES", longest + rng.choice([0, 1, 50, 5000]))
        path = saved(gzip.compress(data) if seed % 5 == 0 else data)
        expected = plain_reading(data, kind)
        if isinstance(expected, int):
            with pytest.raises(InputError, match=f"input.txt: line {expected}: "):
                trec.read(path, kind, seed % 3 + 1)
        else:
            listing = trec.read(path, kind, seed % 3 + 1)
            assert [(row, listing.locate(i)) for i, row in enumerate(rows(listing))] == expected, (
                seed
            )
