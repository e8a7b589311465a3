import imagecodecs
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cpath_race.slides.jpeg import JpegCells, marked_rgb, read_spans, stream_opening, without_colour_markers
from tests.slides import files

seeded = settings(
    derandomize=True,
    max_examples=120,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
CELL = files.stained(64, 64)
JFIF = b"\xff\xe0\x00\x10JFIF\0\1\1\0\0\1\0\1\0\0"


def segment(marker, payload):
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


def adobe(transform):
    return segment(0xEE, b"Adobe\0\x64\0\0\0\0" + bytes([transform]))


def decode(folder, stored, tables=None, rgb=False, reduce=1):
    (folder / "cell").write_bytes(stored)
    spans = np.array([[0], [len(stored)]])
    return next(
        JpegCells(folder / "cell", (64, 64), 1, stream_opening(tables, rgb), *spans).decoder(
            np.array([0]), reduce
        )()
    )


# Comments may hold bytes that look like markers, and any marker may follow fill bytes.
payloads = st.lists(st.sampled_from([JFIF, b"\xff\xda", b"\xff\xd9", b"\0", b"text"]), max_size=3).map(
    b"".join
)
extras = st.lists(
    st.sampled_from([JFIF, adobe(0), adobe(1), b"\xff"]) | payloads.map(lambda data: segment(0xFE, data)),
    max_size=4,
)


@seeded
@given(
    rgb=st.booleans(),
    before=extras,
    after=extras,
    in_tables=extras,
    shared=st.booleans(),
    padding=st.integers(0, 3),
)
def test_the_declared_colour_space_wins_whatever_the_stream_holds(
    tmp_path, rgb, before, after, in_tables, shared, padding
):
    stream = files.aperio_rgb_jpeg(CELL) if rgb else files.jpeg(CELL)
    expected = imagecodecs.jpeg8_decode(stream, colorspace="RGB" if rgb else "YCbCr", outcolorspace="RGB")
    header, scan = files.segments(stream)
    moved = [data for marker, data in header if shared and marker in (0xDB, 0xC4)]
    own = [data for _, data in header if data not in moved]
    tables = b"".join([b"\xff\xd8", *in_tables, *moved, b"\xff\xd9", bytes(padding)]) if shared else None
    stored = b"".join([b"\xff\xd8", *before, *own, *after, scan, bytes(padding)])
    np.testing.assert_array_equal(decode(tmp_path, stored, tables, rgb), expected)


@seeded
@given(share=st.floats(0.01, 0.97), ending=st.sampled_from([b"", b"\xff\xd9"]))
def test_a_shortened_tile_is_damaged_never_grey(tmp_path, share, ending):
    stream = files.jpeg(CELL)
    assert decode(tmp_path, stream[: int(share * len(stream))] + ending) is None


@seeded
@given(
    st.binary(max_size=60)
    | st.lists(st.sampled_from([b"\xff", b"\xe0", b"\xee", b"\0", b"\2"])).map(b"".join)
)
def test_any_bytes_are_survived(tmp_path, noise):
    assert len(without_colour_markers(b"\xff\xd8" + noise)) <= len(noise)
    assert decode(tmp_path, b"\xff\xd8" + noise) is None


@pytest.mark.parametrize("size", [(32, 64), (64, 96), (2048, 2048)])
def test_a_tile_of_another_size_is_damaged(tmp_path, size):
    assert decode(tmp_path, files.jpeg(np.zeros((*size, 3), np.uint8))) is None


@pytest.mark.parametrize("reduce", [2, 4, 8])
def test_a_scaled_decode_is_an_area_average(tmp_path, reduce):
    stream = files.jpeg(CELL, "444")
    assert (
        files.error(decode(tmp_path, stream, reduce=reduce), files.shrunk(decode(tmp_path, stream), reduce))
        < 1
    )


def test_markers_say_the_colour_space():
    said = [
        marked_rgb(b"\xff\xd8" + data + b"\xff\xda\0\0")
        for data in (b"", JFIF, adobe(0), adobe(1), adobe(0) + JFIF)
    ]
    assert said == [None, False, True, False, False]


@seeded
@given(st.lists(st.tuples(st.integers(0, 300_000), st.sampled_from([0, 1, 500, 90_000])), max_size=12))
def test_spans_may_overlap_repeat_and_come_in_any_order(tmp_path, spans):
    content = np.random.default_rng(0).bytes(320_000)
    (tmp_path / "file").write_bytes(content)
    offsets, lengths = np.array(spans, np.int64).reshape(-1, 2).T
    assert read_spans(tmp_path / "file", offsets, lengths) == [
        content[at : at + length] for at, length in spans
    ]
