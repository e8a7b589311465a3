import gzip

import openpyxl
import pandas as pd
import pytest

from cpath_race.cohorts import read_table, write_table
from cpath_race.cohorts.values import categories, numbers
from cpath_race.errors import InputError

ROWS = [["slide", "patient", "grade"], ["007", "1E5", "None"], ["12.10", "P, 2", "µ"]]
EXPECT = ["slide", "patient"]


def cells(table):
    return [list(table.columns), *table.to_numpy().tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        'slide,patient,grade\n007,1E5,None\n12.10,"P, 2",µ\n',
        "\ufeffslide;patient;grade\r\n007;1E5;None\r\n12.10;P, 2;µ",
        "slide\tpatient\tgrade\t\n 007\t1E5 \tNone\t\n\n\t\t\n12.10\tP, 2\tµ\t\n",
        'Skin cohort, 2024\n\nslide, patient, grade\r007, 1E5, None\rslide,patient,grade\r12.10, "P, 2", µ\r',
        "slide;patient;grade\n007;1E5;None\n12.10;P, 2;µ\nTotal;2;\n",
        "sep=;\n;slide;patient;grade\n0;007;1E5;None\n1;12.10;P, 2;µ\n",
    ],
)
def test_a_table_as_people_save_it_is_the_same_text(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert (
        cells(read_table(tmp_path / "a.csv", EXPECT))
        == cells(read_table(tmp_path / "a.txt.gz", EXPECT))
        == ROWS
    )


def test_workbooks_and_frames(tmp_path):
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=[["Title"], [], *ROWS, [31, 4.5, None]])
    assert cells(read_table(path, EXPECT)) == [*ROWS, ["31", "4.5", ""]]
    frame = pd.DataFrame({"slide": [1, 2], "age": [40.0, None]}).set_index("slide")
    assert cells(read_table(frame)) == [["slide", "age"], ["1", "40"], ["2", ""]]


def test_like_sheets_are_stacked_only_on_request(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=ROWS[:2], two=[["Slide", "Patient", "Grade"], ROWS[2]])
    assert cells(read_table(path, EXPECT, stack=True)) == ROWS
    with pytest.raises(InputError, match=r"several sheets.*one, two"):
        read_table(path, EXPECT)


def test_tcgas_three_header_rows_and_repeated_names(tmp_path):
    (tmp_path / "a.txt").write_text(
        "barcode\tnode\tnode\nbarcode\tleft\tright\nCDE_ID:1\tCDE_ID:\tCDE_ID:3\nX\t1\t2\n"
    )
    assert cells(read_table(tmp_path / "a.txt")) == [["barcode", "node", "node_2"], ["X", "1", "2"]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"slide,patient\n", "no rows"),
        ("a.csv", "slide\nµ\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "slide\na\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", b"slide,patient\na,b\nc,d,e\n", "line 3: 3 values under 2"),
        ("a.csv", b'slide,patient\na,"b\nc,d\n', "unclosed quote"),
        ("a.csv", b"slide,age,age\na,1,2\n", "more than one column called age"),
        ("a.csv.gz", gzip.compress(b"slide\na\n", mtime=0)[:-9], "Cannot read"),
        ("a.xlsx", b"slide\na\n", "Cannot read the workbook"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name, EXPECT)


def test_tables_past_the_limits_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"slide\n" + b"a\n" * 5_100_000, 1))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "slide", "stray"
    book.save(tmp_path / "a.xlsx")
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(InputError, match="over the limit for a table: 5,000,000 rows"):
            read_table(tmp_path / name)


def test_text_never_becomes_a_formula_and_comes_back_whole(tmp_path):
    table = pd.DataFrame({"slide": ["=1+1", "@x", "-a", "-1.5"], "n": [1, 2, 3, -4]})
    write_table(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "slide,n\n'=1+1,1\n'@x,2\n'-a,3\n-1.5,-4\n"
    assert read_table(tmp_path / "a.csv")["slide"].tolist() == table["slide"].tolist()


def test_spellings_of_one_value_are_one_group():
    column = pd.Series(
        ["White", "white ", "White", "[Not Available]", "None", "N/A", "1.0", "1", "1.10", "1.1"]
    )
    assert categories(column).tolist() == ["White", "White", "White", "", "None", "", "1", "1", "1.10", "1.1"]


def test_numbers():
    assert numbers(pd.Series(["0,25", "0.5", "−1", "NA"])).tolist() == pytest.approx(
        [0.25, 0.5, -1, float("nan")], nan_ok=True
    )
    for text, cause in (("1,250", "decimal or thousands"), ("40x", "'40x' is not a number")):
        with pytest.raises(InputError, match=f"Line 7, column 'mpp'.*{cause}"):
            numbers(pd.Series([text], [7], name="mpp"))


def test_a_point_is_in_doubt_only_among_decimal_commas():
    assert numbers(pd.Series(["1.340", "120.5"])).tolist() == [1.34, 120.5]
    for own, beside in ((["1.340", "120,5"], []), (["1.340", "350"], [pd.Series(["120,5"])])):
        with pytest.raises(InputError, match=r"'1\.340' could be a decimal or thousands"):
            numbers(pd.Series(own), beside)


def test_slides_in_place_of_a_table_are_pointed_to_the_cohort_command(make):
    slide = make("slides/a.svs")
    for path, kind in ((slide, "an image"), (slide.parent, "a folder")):
        with pytest.raises(InputError, match=f"is {kind}.*cpath-race cohort"):
            read_table(path)


def test_a_letter_typed_at_full_width_is_the_same_group():
    assert categories(pd.Series(["F", "F", "\uff26", "f"])).tolist() == ["F"] * 4
