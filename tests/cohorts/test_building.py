import pytest

from cpath_race.cohorts import read_cohort, read_table

PATTERN = ("--pattern", r"(?P<patient>P\d)_(?P<block>\w)")


@pytest.fixture
def build(command, tmp_path):
    """Run ``cohort``: gives the table's columns as lists, or None if it was refused, and what was printed."""

    def run(*arguments):
        out = tmp_path / "cohort.csv"
        out.unlink(missing_ok=True)
        status, printed = command("cohort", *arguments, "--out", out)
        assert status == (0 if out.exists() else 2)
        return read_table(out).to_dict("list") if out.exists() else None, printed

    return run


@pytest.fixture
def slides(make):
    return make("in/P1_a.svs", "in/P1_b.svs", "in/P2_a.svs", "in/P3_a.svs").parent


def test_a_pattern_and_a_table_of_patients(build, make, slides):
    make("in/control.svs")
    table, printed = build(slides, *PATTERN, "--join", make("t.csv", text="MRN;age\np2;51\nP1;007\nP9;3\n"))
    assert table == {
        "slide": ["P1_a", "P1_b", "P2_a", "P3_a", "control"],
        "slide_path": [f"in/{name}.svs" for name in table["slide"]],
        "patient": ["P1", "P1", "P2", "P3", ""],
        "block": ["a", "b", "a", "a", ""],
        "age": ["007", "007", "51", "", ""],
    }
    for line in (
        "not found in 1 path: control.svs",
        "patient = MRN to 3 of 5",
        "2 slides: P3_a, control",
        "1 row: P9",
    ):
        assert line in printed


def test_a_table_of_slides_brings_the_patients_for_the_next(build, make, slides):
    first = make("a.csv", text="file,subject_id\nP1_a,1\nin/P1_b.svs,1\nP2_a.svs,2\n")
    second = make("b.csv", text="age,subject_id\n2,1.0\n1,2\n")
    table, _ = build(slides, "--join", first, "--join", second, "--column", "age")
    assert table["patient"] == ["1", "1", "2", ""] and table["age"] == ["2", "2", "1", ""]


def test_a_table_of_studies_is_not_spread_over_the_patient(build, make, slides):
    table, _ = build(
        slides, *PATTERN, "--join", make("t.csv", text="patient_id,block_id,grade\nP1,b,2\nP2,a,3\n")
    )
    assert table["grade"] == ["", "2", "3", ""]


def test_a_join_never_multiplies_rows(build, make, slides):
    rows = "P1,1,WHITE\nP1,2,WHITE - RUSSIAN\nP1,3,UNKNOWN\nP2,4,Asian\nP2,5,Black\nP3,6,Asian\n"
    join = (slides, *PATTERN, "--join", make("t.csv", text=f"patient,stay,race\n{rows}"))
    assert "several rows for P1, which disagree on 'stay'" in build(*join)[1]
    join += ("--column", "race", "--rename", "race:white*=White")
    assert "P2, which disagree on 'race': 'Asian', 'Black'" in build(*join)[1]
    table, printed = build(*join, "--blank-conflicts")
    assert table["race"] == ["White", "White", "", "Asian"] and "stay" not in table
    assert "left empty where rows disagree (1 key, such as P2" in printed


def test_tables_of_different_patients_fill_one_column_and_clashes_are_kept_apart(build, make, slides):
    texts = ("P1,F", "P2,M", "P9,F", "P1,M")
    joins = [
        word
        for n, text in enumerate(texts)
        for word in ("--join", make(f"{n}.csv", text=f"patient,sex\n{text}\n"))
    ]
    table, printed = build(slides, *PATTERN, *joins)
    assert table["sex"] == ["F", "F", "M", ""] and table["sex_2"] == ["M", "M", "", ""]
    assert "No row of 2.csv matches" in printed and "kept as 'sex_2'" in printed


def test_numbers_that_merely_coincide_are_no_key(build, make):
    folder, join = make("in/1.svs", "in/2.svs").parent, ("--join", make("t.csv", text="age,code\n1,2\n2,1\n"))
    assert "--on OURS=THEIRS" in build(folder, *join)[1]
    assert build(folder, *join, "--on", "slide=code")[0]["age"] == ["2", "1"]


def test_keep_and_rename(build, make, slides):
    join = ("--join", make("t.csv", text='patient,Group\nP1,"A, east"\nP2,NA\nP3,c\n'))
    edits = (
        "--rename",
        "group=race",
        "--rename",
        "race:NA=North",
        "--keep",
        "race=a, east",
        "--keep",
        "race=North",
    )
    table, printed = build(slides, *PATTERN, *join, *edits, "--keep", "block=a,b")
    assert table["race"] == ["A, east", "A, east", "North"] and "Left out by race: 1 slide (1 c)" in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--pattern", "("), "not a regular expression"),
        (("--pattern", r"P\d"), "no named group"),
        (("--pattern", "tcga"), "found in none of the paths"),
        ((*PATTERN, "--keep", "block=z"), "'block' is never 'z'"),
        ((*PATTERN, "--keep", "block"), "COL=VALUE"),
        ((*PATTERN, "--rename", "blok:a=b"), "Did you mean 'block'"),
        ((*PATTERN, "--rename", "block:z=b"), "'block' is never 'z'"),
        ((*PATTERN, "--rename", "block=patient"), "not taken"),
        ((*PATTERN, "--on", "patient=MRN"), "no joined table has that column"),
    ],
)
def test_mistakes_are_refused(build, slides, arguments, cause):
    table, printed = build(slides, *arguments)
    assert table is None and cause in printed


def test_an_input_is_never_overwritten(command, make, slides):
    table = make("t.csv", text="slide,age\nP1_a,4\n")
    assert command("cohort", slides, "--join", table, "--out", table)[0] == 2
    assert table.read_text() == "slide,age\nP1_a,4\n"


def test_repeated_names_take_ids_from_their_paths(build, make, tmp_path):
    make("in/x/s1.svs", "in/y/s1.svs", "in/y/s1.tiff", "in/y/s2.svs")
    ids = build(tmp_path / "in")[0]["slide"]
    assert ids == ["x/s1", "y/s1_svs", "y/s1_tiff", "s2"]
    sources = read_cohort(tmp_path / "cohort.csv").sources()
    assert [source.id for source in sources] == ids and len({source.path for source in sources} - {None}) == 4


def test_paths_in_a_table_join_to_their_own_files_only(build, make, tmp_path):
    make("set/train/p1/s1/view.jpg", "set/train/p2/s2/view.jpg")
    rows = "".join(f"set/train/p{p}/s{s}/view.jpg,{p}\n" for p, s in ("31", "22", "11"))
    table = make("set/train.csv", text=f"Path,n\n{rows}")
    assert build(tmp_path / "set" / "train", "--join", table)[0]["n"] == ["1", "2"]
    assert build(table, "--pattern", r"/(?P<patient>p\d)/")[0]["patient"] == ["p3", "p2", "p1"]


def test_tcga_barcodes(build, make, tmp_path):
    make("in/0a1b/TCGA-D3-A1Q1-06Z-00-DX1.0A1B.svs", "in/tcga-cr-7395-11a-01-ts1.svs")
    rows = (
        "bcr_patient_barcode\tpatient_id\trace\n" * 2
        + "CDE_ID:1\tCDE_ID:\tCDE_ID:2\nTCGA-CR-7395\t7395\tWHITE\n"
    )
    table, _ = build(tmp_path / "in", "--pattern", "tcga", "--join", make("t.txt", text=rows))
    assert [table[name] for name in ("patient", "site", "sample_type", "preparation", "race")] == [
        ["TCGA-CR-7395", "TCGA-D3-A1Q1"],
        ["CR", "D3"],
        ["normal tissue", "metastasis"],
        ["frozen", "FFPE"],
        ["WHITE", ""],
    ]


def test_the_real_tcga_slide_joins_its_tables_as_published(build, data, tmp_path):
    names = ("nationwidechildrens.org_clinical_patient_hnsc.txt.gz", "Genetic_Ancestry.xlsx")
    joins = [word for name in names for word in ("--join", data / "tables" / name)]
    build(data / "slides", "--pattern", "tcga", *joins, "--keep", "site=CR")
    cohort = read_cohort(tmp_path / "cohort.csv")
    [row] = cohort.table[["patient", "gender", "race", "EIGENSTRAT", "Cancer_type"]].values.tolist()
    assert row == ["TCGA-CR-7395", "FEMALE", "WHITE", "EA", "HNSC"] and cohort.sources()[0].path
