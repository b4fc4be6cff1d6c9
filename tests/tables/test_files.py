import re
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from pyarrow import parquet

from pymoo_offpolicy.logs import Logs, read_table
from pymoo_offpolicy.tables.files import read_pieces

CLEAN = """income,region,offer,p,visit
1200.5,NA,None,0.5,1
,EU,mail,0.25,0
-3.25,EU,NA,0.25,1
80,NA,None,0.5,0
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "logs.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def read(path):
    return Logs.read(
        path, context=["income", "region"], action="offer", propensity="p", maximize="visit"
    )


def assert_clean(logs):
    assert [name.lower() for name in logs.action_names] == ["mail", "na", "none"]
    assert logs.actions.tolist() == [2, 0, 1, 2]
    assert logs.contexts.T.tolist() == [
        [1200.5, 80, -3.25, 80],
        [0, 1, 0, 0],
        [0, 1, 1, 0],
        [1, 0, 0, 1],
    ]
    np.testing.assert_array_equal(logs.given_contexts["income"], [1200.5, np.nan, -3.25, 80])
    assert logs.propensities.tolist() == [0.5, 0.25, 0.25, 0.5]
    assert logs.rewards[:, 0].tolist() == [1, 0, 1, 0]


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "decimal commas and NA": GERMAN.replace("\n;", "\nNA;"),
    "thousands": GERMAN.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "Mailing, March\n\n" + CLEAN,
    "padded title": "Mailing;;;;\n;;;;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "mixed case": CLEAN.replace("None", "NONE", 1).replace("EU", "eu", 1),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "rows that end in a separator": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "quoted, with spaces": CLEAN.replace(",EU,", ', "EU" ,'),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_people_save_them(saved, name):
    assert_clean(read(saved(VARIANTS[name])))


def test_parquet(saved, tmp_path):
    read_table(saved(CLEAN)).to_parquet(tmp_path / "logs.parquet")
    assert_clean(read(tmp_path / "logs.parquet"))


def test_one_row_is_served_as_it_was_read_in_training(saved):
    logs = read(saved(GERMAN))
    served = logs.encoding.transform(read_table(saved("region;income\nNA;1200,5\n")))
    np.testing.assert_array_equal(served, logs.contexts[:1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("Dear all,\nthis is a note.\nBest wishes\n", "not a table"),
        ("So, then\nwe met, ate, drank\nand left, late\nall of us\nhome, tired\n", "not a table"),
        (CLEAN.splitlines()[0], "no rows"),
        ("Title\n\n" + CLEAN.replace("80", "8O"), r"'income', row 3 \(line 7\): '8O' is not a"),
        (CLEAN.replace("EU,mail", "mail"), "line 3 has 4 cells, and the header has 5"),
        (CLEAN.replace("1200.5", "1,200.5"), "line 2"),
        (CLEAN + "Total,,,,2\n", r"line 6.*missing"),
        (CLEAN.replace("region", "income"), "2 columns are called 'income'"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved(CLEAN.replace("EU", "Zürich"), encoding)
    with pytest.raises(ValueError, match=r"not UTF-8 text\. Give its encoding"):
        read(path)
    assert read_table(path, encoding=encoding).region.iloc[1] == "Zürich"


def workbook(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["March"]}).to_excel(book, sheet_name="notes", index=False)
        table.to_excel(book, sheet_name="log", index=False, startrow=2, startcol=1)
        book.sheets["log"]["A1"] = "Mailing"


def parts(table, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for k in 0, 1:
        table[2 * k : 2 * k + 2].to_parquet(path / f"part-{k}.parquet", index=False)


WRITERS = {
    **dict.fromkeys(["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip"], pd.DataFrame.to_csv),
    **dict.fromkeys(
        ["a.jsonl", "a.ndjson.gz"], lambda t, path: t.to_json(path, orient="records", lines=True)
    ),
    "spaces.txt": lambda t, path: t.to_csv(path, sep=" ", index=False),
    "numpy.txt": lambda t, path: np.savetxt(path, t, "%s", header=" ".join(t)),
    "aligned.txt": lambda t, path: path.write_text(t.to_string(index=False)),
    "index.parquet": lambda t, path: t.set_index("offer").to_parquet(path),
    "a.xlsx": workbook,
    "parts": parts,
}


@pytest.mark.parametrize("name", WRITERS)
def test_usual_formats(saved, tmp_path, name):
    WRITERS[name](read_table(saved(CLEAN)), tmp_path / name)
    assert_clean(read(tmp_path / name))


def test_a_workbook_of_several_tables_needs_the_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for k, name in enumerate(["May", "June"]):
            pd.DataFrame({"a": [k], "b": [0]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="give sheet, as one of 'May', 'June'"):
        read_table(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", sheet="June").a.item() == 1


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl", "a.csv.gz"])
@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n\0\0", b"<!DOCTYPE html>\n<p>a, b</p>"])
def test_what_is_not_a_table_is_called_that(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match="not a table"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("1.1 1.10", ["1.1", "1.10"]),
        ("0.10 0.20", ["0.10", "0.20"]),
        ("01 1", ["01", "1"]),
        ("0 1000", [0, 1000]),
        ("0.5 2", [0.5, 2]),
    ],
)
def test_actions_keep_their_spelling(saved, written, labels):
    path = saved("a,y\n" + "".join(f"{label},1\n" for label in written.split()))
    logs = Logs.read(path, context=[], action="a", propensity=0.5, maximize="y")
    assert list(map(repr, logs.action_names)) == list(map(repr, labels))


@pytest.mark.parametrize("text", ["a,b\n,\n1,2\n\n,\n\n", 'a\n\n1\n""\n\n'])
def test_a_row_of_empty_cells_can_be_kept(saved, text):
    np.testing.assert_array_equal(read_table(saved(text), empty_rows=True).a, [np.nan, 1, np.nan])


def test_an_ambiguous_number_is_never_guessed(saved):
    path = saved("a;b\n1.234;0,5\n")
    with pytest.raises(ValueError, match=r"ambiguous number, column 'a', row 0 \(line 2\)"):
        read_table(path)
    assert [read_table(path, decimal=mark)["a"].item() for mark in ".,"] == [1.234, 1234]
    assert read_table(saved("a;b\n1,234;0,5\n"))["a"].item() == 1.234
    assert read_table(saved("a;b\n1,234;5\n"))["a"].item() == "1,234"


def test_codes_and_floats_lose_no_digit(saved):
    table = read_table(saved("code,id,x\n007,12345678901234567891,0.021739130434782608\n"))
    assert table.iloc[0].tolist() == ["007", "12345678901234567891", 1 / 46]


def test_a_missing_value_in_the_only_column_keeps_its_row(saved):
    table = read_table(saved('\nage\n30\n""\n\n40\n\n'))
    np.testing.assert_array_equal(table["age"], [30, np.nan, np.nan, 40])


def test_a_stray_quote_mark_swallows_no_row(saved):
    with pytest.raises(ValueError, match="line 3 seems to have a stray quote mark"):
        read_table(saved('age,note\n1,new\n2,"big\n3,old\n4,5" pipe\n'))
    assert len(read_table(saved('age,note\n1,"two,\nlines"\n2,5" pipe\n'))) == 2


def test_verbatim_ids_lose_no_digit_beside_a_missing_one(tmp_path):
    parquet.write_table(pyarrow.table({"id": [2**60 + 1, None]}), tmp_path / "ids.parquet")
    assert int(read_table(tmp_path / "ids.parquet", verbatim=True)["id"][0]) == 2**60 + 1


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl", "spaces.txt", "index.parquet", "parts"])
@pytest.mark.parametrize("rows", [1, 3])
def test_pieces_hold_the_rows_of_the_table(saved, tmp_path, name, rows):
    WRITERS[name](read_table(saved(CLEAN)), path := tmp_path / name)
    pieces = list(read_pieces(path, rows=rows))
    assert max(map(len, pieces)) <= rows
    pd.testing.assert_frame_equal(pd.concat(pieces), read_table(path), check_dtype=False)


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n1,"two\n\nlines"\n\n,\n2,x\n\n',
        "a\n1\n\n\n2\n\n",
        "a\tb\n1.234,5\t1\n1.234\t2\n\t\n",
    ],
)
def test_no_cell_depends_on_where_a_piece_ends(saved, text):
    pieces = pd.concat(read_pieces(saved(text), rows=1, empty_rows=True))
    whole = read_table(saved(text), empty_rows=True)
    assert pieces.to_csv(float_format="%g") == whole.to_csv(float_format="%g")


def test_a_row_that_is_too_long_is_refused_in_any_piece(saved):
    with pytest.raises(ValueError, match="line 5 has 3 cells, and the header has 2"):
        list(read_pieces(saved('a,b\n1,"x\ny"\n2,3\n1,200,\n'), rows=1))


def test_a_cell_may_be_long(saved):
    assert read_table(saved(f'a,b\n1,"{"x, " * 99_999}x"\n')).b.str.len().item() == 299_998


def test_r_gives_its_row_numbers_no_heading(saved):
    table = read_table(saved('"a" "b"\n"1" 5 "x y"\n"2" 6 "z"\n"4" 7 "z"\n'))
    assert (table.a.tolist(), table.b.tolist()) == ([5, 6, 7], ["x y", "z", "z"])


def test_an_archive_made_on_a_mac(tmp_path):
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "\0")
    assert_clean(read(tmp_path / "a.zip"))


def test_parts_go_by_their_numbers_and_may_differ_in_type(tmp_path):
    for k in range(12):
        part = pd.DataFrame({"x": [k / 2 if k else 0], "town": ["Bath" if k else None]})
        part.set_axis(pd.RangeIndex(k, k + 1, name="id")).to_parquet(tmp_path / f"part.{k}.parquet")
    table = read_table(tmp_path)
    assert table.id.tolist() == (2 * table.x).tolist() == list(range(12))
    assert table.town.count() == 11


NOON = pd.Timestamp("2025-01-31 12:00", tz="UTC")


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ([np.nan], ["Bath"], [None, "Bath"]),
        ([np.nan], pd.Categorical(["7"]), pd.Categorical([None, "7"])),
        ([np.nan], [NOON], [None, NOON]),
        (["York"], pd.Categorical(["Bath"]), pd.Categorical(["York", "Bath"], ["York", "Bath"])),
        (pd.array([1], "Int64"), [2.5], [1, 2.5]),
        ([True], [0], [1, 0]),
        ([7], ["a7"], ["7", "a7"]),
        ([Decimal("0.5")], [3], [0.5, 3]),
        ([NOON], [NOON.tz_convert("Asia/Tokyo")], [NOON, NOON]),
    ],
)
@pytest.mark.parametrize("indexed", [False, True])
def test_a_column_may_change_its_type_and_its_case_between_parts(
    tmp_path, first, second, both, indexed
):
    for k, name, cells in (0, "x", first), (1, "x" if indexed else "X ", second):
        part = pd.DataFrame({name: cells, "k": k})
        (part.set_index(name) if indexed else part).to_parquet(tmp_path / f"{k}.parquet")
    table, expected = read_table(tmp_path), pd.Series(both, name="x")
    assert sorted(table) == ["k", "x"]
    pd.testing.assert_series_equal(table.x, expected, check_dtype=False, check_categorical=False)
    assert (table.x.dtype == "category") == (expected.dtype == "category")


def test_the_names_of_folders_are_cells_like_any_other(tmp_path):
    table = pd.DataFrame({"offer": ["007", "010"], "day": [9, 10], "town": ["a/b", None], "y": 1})
    keys = ["offer", "day", "town"]
    table.convert_dtypes().astype({"y": int}).to_parquet(tmp_path / "a=1", partition_cols=keys)
    pl.from_pandas(table).write_parquet(tmp_path / "b", partition_by=keys)
    for folder in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_table(folder), table, check_like=True)


def test_json_lines_keep_their_spelling_and_may_lack_keys(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"a": 1.1, "tags": ["x"]}\n\n{"a": 1.10, "user": {"age": 30}}\n')
    assert read_table(path, labels=["a"]).a.to_dict() == {1: "1.1", 3: "1.10"}
    for table in read_table(path), pd.concat(read_pieces(path, rows=1)):
        np.testing.assert_array_equal(table[["a", "user.age"]], [[1.1, np.nan], [1.1, 30]])
    assert [list(piece) for piece in read_pieces(path, rows=1)] == [["a", "tags", "user.age"]] * 2


def test_a_sheet_is_read_as_it_is_shown(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        table = pd.DataFrame({"area": "north", "k": [1, 2], "zip": [2134, 10001]})
        table.set_index(["area", "k"]).to_excel(book, sheet_name="log")  # This merges the areas.
        for place in "C2", "C3", "C9":
            book.sheets["log"][place].number_format = "00000"
    table = read_table(tmp_path / "a.xlsx", empty_rows=True)
    assert table.to_numpy().tolist() == [["north", 1, "02134"], ["north", 2, "10001"]]


def test_a_sheet_may_end_in_rows_of_empty_cells(tmp_path):
    pd.DataFrame({"a": [1, None, None], "b": None}).to_excel(tmp_path / "a.xlsx", index=False)
    assert len(read_table(tmp_path / "a.xlsx", empty_rows=True)) == 3


@pytest.mark.parametrize("kind", ["string", object, "category"])
def test_text_in_parquet_stays_text(tmp_path, kind):
    pd.DataFrame({"a": ["1.1", "1.10"]}, dtype=kind).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").a.tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize("rows", [1, 7, None])
def test_rows_beyond_the_first_lines_keep_their_cells_and_line_numbers(saved, rows):
    rng, text, expected = np.random.default_rng(0), "a,b,\n" + "0,x,\n" * 300, {}
    forms = {'"p,\n\n""q"""': 'p,\n\n"q"', ' "r, s" ,': "r, s", '5" pipe,': '5" pipe', "é": "é"}
    for k, form in enumerate(rng.choice(list(forms), 60)):
        text += rng.choice(["", "\n", "  \n", ",,,,\n"])
        expected[text.count("\n") + 1] = [k, forms[form]]
        text += f"{k},{form}\n"
    table = pd.concat(read_pieces(saved(text), rows=rows))[300:]
    assert table.T.to_dict("list") == expected


@pytest.mark.parametrize("last", ['2,"big\n3,old\n', '"2,big\n3,old', '2,3,"big\n'])
def test_a_quote_mark_that_is_never_closed(saved, last):
    with pytest.raises(ValueError, match="line 3 seems to have a stray quote mark"):
        read_table(saved(f"age,note\n1,new\n{last}"))


@pytest.mark.parametrize("late", ["007", "0x1f", "inf", "1234567890123456789", "9" * 25])
def test_a_late_code_keeps_a_column_of_numbers_as_text(saved, late):
    assert read_table(saved("a,b\n" + "1,2\n" * 300 + f"{late},2\n")).a.iloc[-1] == late


@pytest.mark.parametrize("name", ["a.feather", "a.arrow", "a.arrows", "a.dta"])
def test_formats_with_types_of_their_own(saved, tmp_path, name):
    table = read_table(saved(CLEAN)).reset_index(drop=True)
    table = table.astype({"region": object, "offer": "category"})
    write = {
        "a.feather": table.to_feather,
        "a.arrow": pl.from_pandas(table).write_ipc,
        "a.arrows": pl.from_pandas(table).write_ipc_stream,
        "a.dta": table.to_stata,
    }
    write[name](path := tmp_path / name)
    assert_clean(read(path))
    assert pd.concat(read_pieces(path, rows=3)).index.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["a.pkl", "a.orc", "a.sav"])
def test_a_binary_file_is_not_blamed_on_its_encoding(tmp_path, name):
    write = pd.DataFrame.to_orc if name == "a.orc" else pd.DataFrame.to_pickle
    write(pd.DataFrame({"a": [1, 2]}), tmp_path / name)
    with pytest.raises(ValueError, match="not a table that can be read") as error:
        read_table(tmp_path / name)
    assert "encoding" not in str(error.value)


@pytest.mark.parametrize("folder", [".", "t", "t/data"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(tmp_path, folder, marker, name):
    for path in tmp_path / "t" / marker, tmp_path / "t/data/0.parquet":
        path.parent.mkdir(parents=True)
        pd.DataFrame({"a": [1]}).to_parquet(path)
    with pytest.raises(ValueError, match=f"{name} format.*Logs.from_frame"):
        read_table(tmp_path / folder)


@pytest.mark.parametrize(
    ("result", "pending", "expected"), [("", 1, None), ("0", 1, None), ("0", 0, 0), ("4", 1, 4)]
)
def test_a_formula_is_read_only_if_it_was_calculated(tmp_path, result, pending, expected):
    pd.DataFrame({"a": [1, 2], "b": [2, "=2*A3"]}).to_excel(tmp_path / "a.xlsx", index=False)
    with ZipFile(tmp_path / "a.xlsx") as old, ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            text = re.sub("</f>.*?</c>", f"</f><v>{result}</v></c>", old.read(name).decode())
            new.writestr(name, text.replace('OnLoad="1"', f'OnLoad="{pending}"'))
    if expected is None:
        with pytest.raises(ValueError, match="cell B3 has never been calculated"):
            read_table(path)
    else:
        assert read_table(path).b.tolist() == [2, expected]


def test_a_heading_may_take_two_lines(saved):
    assert read_table(saved('a,"b\n(kg)"\n1,2\n')).to_dict() == {"a": {3: 1}, "b\n(kg)": {3: 2}}
