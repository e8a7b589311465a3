import os

import pandas as pd
import pytest

from cpath_race.cohorts import Columns, Source, gather, read_cohort
from cpath_race.cohorts.files import source_digest
from cpath_race.errors import InputError, SlideError
from cpath_race.slides.opening import open_slide
from tests.slides import files

SCENE = files.stained(300, 200)


def found(inputs, **options):
    return {source.id: source.path and source.path.name for source in gather(inputs, **options)[1]}


def test_ids_keep_their_dots_and_lose_their_format(tmp_path, make):
    make("a.1.svs", "a.2.SVS", "x/b.ome.tif", "x/._b.ome.tif", "x/notes.txt", "x/thumbnail.png", "p.isyntax")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert list(found([tmp_path, tmp_path / "a.1.svs"])) == ["a.1", "a.2", "p", "b"]


def test_two_slides_with_one_id_are_refused_naming_both(tmp_path, make):
    make("s1.svs", "x/s1.tiff")
    with pytest.raises(InputError, match=r"id 's1'.*/s1\.svs, .*/x/s1\.tiff"):
        gather(tmp_path)


def test_a_table_may_mix_ids_names_and_paths(make):
    make("in/a.svs", "in/a.png", "in/b.svs", "in/c.svs", "in/d.svs", "in/007.svs", "in/12.10.svs", "in/e.svs")
    table = make("t.csv", text="slide\na\nb.svs\nin\\c.svs\nin/d\n007\n12.10\nout/e.svs\ngone\n")
    present = {name: f"{name}.svs" for name in ("a", "b", "c", "in/d", "007", "12.10")}
    assert found(table) == present | {"in/d": "d.svs", "e": None, "gone": None}


def test_a_name_that_fits_two_files_is_refused(make):
    make("x/a.svs", "y/a.svs")
    with pytest.raises(InputError, match="'a' matches several files"):
        gather(make("t.csv", text="slide\na\n"))


def test_the_fields_usual_names_and_the_users_own(make):
    make("share/a.svs")
    table = make("t.csv", text='Slide ID,File Name,MRN,MPP,code\nS1,a.svs,0042,"0,25",X\n')
    cohort = read_cohort(table, Columns(root=table.parent / "share"))
    assert cohort.sources() == [Source("S1", table.parent / "share" / "a.svs", 0.25)]
    assert cohort.patients.tolist() == ["0042"]
    assert read_cohort(table, Columns(id="code", patient="slide_id")).table[
        ["slide", "patient"]
    ].values.tolist() == [["X", "S1"]]
    with pytest.raises(InputError, match="Did you mean 'code'"):
        read_cohort(table, Columns(patient="coed"))


def test_paths_tell_repeated_names_apart_when_asked(make):
    make("set/p1/view.jpg", "set/p2/view.jpg")
    table = make("set/train.csv", text="Path\nset/p1/view.jpg\nset/p2/view.jpg\n")
    with pytest.raises(InputError, match="cpath-race cohort"):
        read_cohort(table)
    assert found(table, columns=Columns(id="Path")) == {"set/p1/view": "view.jpg", "set/p2/view": "view.jpg"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (
            {"slide": ["a", "b"], "patient": ["P7", "p7"], "split": ["Train", "test"]},
            "Patient P7 has slides in more",
        ),
        ({"slide": ["a"], "patient": ["P"], "split": ["tran"]}, "'tran' is unknown"),
        ({"slide": ["a", ""], "patient": ["P", "Q"]}, "No slide is named on line 2"),
        ({"slide": ["a", "a.svs"], "patient": ["P", "Q"]}, "Two slides have the id 'a'"),
        ({"slide": ["a", "b"], "patient": ["P", "NA"]}, "No patient is given for slide b"),
        ({"slide": ["a"]}, "no patient column"),
        ({"name": ["a"]}, "--slide-column"),
    ],
)
def test_bad_cohorts(table, cause):
    with pytest.raises(InputError, match=cause):
        _ = read_cohort(pd.DataFrame(table)).patients


def test_a_dicom_series_is_one_slide_however_it_is_named(tmp_path, make):
    folder = files.dicom_series(tmp_path / "case7", SCENE).parent
    for inputs in (tmp_path, folder, folder / "c.dcm", sorted(folder.iterdir())):
        assert found(inputs) == {"case7": "b.dcm"}
    assert found(make("t.csv", text="slide\ncase7\n")) == {"case7": "b.dcm"}
    with pytest.raises(InputError, match="files of one DICOM slide"):
        gather(make("t.csv", text="slide\ncase7/a.dcm\ncase7/b.dcm\n"))
    make("case7/still-copying.dcm")
    assert found(folder) == {"case7": "b.dcm", "still-copying": "still-copying.dcm"}


def test_a_series_keeps_its_id_from_wherever_it_is_named(tmp_path, make, monkeypatch):
    files.dicom_series(tmp_path / "case7", SCENE)
    monkeypatch.chdir(make("case7/notes/readme.md").parent)
    assert found("..") == found("../b.dcm") == {"case7": "b.dcm"}


@pytest.mark.parametrize("ending", [".dicom", "", ".840.17"])
def test_a_series_is_one_slide_whatever_its_files_end_in(tmp_path, ending):
    folder = files.dicom_series(tmp_path / "case7", SCENE).parent
    paths = [path.rename(path.with_suffix(ending)) for path in sorted(folder.iterdir())]
    assert found(paths) == {"case7": f"b{ending}"}
    assert open_slide(paths[1]).levels[0].cells.reader == "jpeg"


def test_series_that_share_a_folder_take_the_name_of_their_finest_level(tmp_path):
    for series in (1, 2):
        files.dicom_series(tmp_path, SCENE, series, prefix=f"s{series}")
    assert list(found(tmp_path)) == ["s1b", "s2b"]


def test_a_digest_covers_every_file_of_a_slide_and_no_other(tmp_path, make):
    main = files.dicom_series(tmp_path / "a", SCENE)
    make("b/Slidedat.ini", "b/Data0000.dat", "c-0.jpg")
    slides = {
        main: lambda: files.dicom(tmp_path / "a" / "c.dcm", SCENE[:64, :64], 1),
        make("b.mrxs"): lambda: make("b/Data0000.dat", text="more"),
        make("c.vms", text="ImageFile=c-0.jpg\r\n"): lambda: make("c-0.jpg", text="more"),
    }
    for path, change in slides.items():
        before = source_digest(Source("x", path))
        files.dicom(path.parent / f"other-{path.stem}.dcm", SCENE, 2)
        assert source_digest(Source("x", path)) == before
        change()
        assert source_digest(Source("x", path)) != before


def test_a_pipe_fails_without_being_opened(tmp_path):
    os.mkfifo(tmp_path / "a.dcm")
    with pytest.raises(SlideError, match="not a regular file"):
        source_digest(gather(tmp_path)[1][0])


def test_check_says_what_was_understood(command, make):
    make("a.svs", "b.svs", "c.svs", "d.svs", "stray.svs")
    rows = "a,P1,White\nb.svs,P2,white \nc,P2,Asian\nd,P4,[Not Available]\ngone,P5,White\n"
    status, printed = command("check", make("t.csv", text=f"slide,patient,race\n{rows}"), "--label", "race")
    assert status == 1
    for line in (
        "5 slides of 4 patients",
        "Read 'white' as 'White'",
        "Missing race: 1 slide (1 [Not Available])",
        "too small to estimate",
        "may not have: P2",
        "4 found, 1 missing",
        ": gone\n",
        "In no row of the table: stray.svs\n",
    ):
        assert line in printed


@pytest.mark.parametrize(
    ("project", "counts"),
    [("skcm", {"WHITE": 448, "ASIAN": 12, "": 10}), ("hnsc", {"WHITE": 452, "ASIAN": 11, "": 15})],
)
def test_tcga_tables_as_published(data, project, counts):
    path = data / "tables" / f"nationwidechildrens.org_clinical_patient_{project}.txt.gz"
    cohort = read_cohort(path, Columns(id="bcr_patient_barcode"))
    assert cohort.patients.str.startswith("TCGA-").all()
    assert cohort.labels("race").value_counts()[list(counts)].to_dict() == counts


def test_ham10000_as_published(data):
    cohort = read_cohort(data / "tables" / "HAM10000_metadata.csv.gz", Columns(patient="lesion_id"))
    assert (len(cohort), cohort.patients.nunique()) == (10_015, 7_470)


def test_a_frames_numbered_column_can_be_named_by_its_number():
    cohort = read_cohort(pd.DataFrame({"slide": ["a", "b"], 0: ["x", "y"]}))
    assert cohort.labels(0).tolist() == ["x", "y"]


@pytest.mark.parametrize("inputs", [object(), [7]])
def test_an_input_that_is_no_path_or_table_is_refused(inputs):
    with pytest.raises(InputError, match="a path or a table"):
        gather(inputs)
