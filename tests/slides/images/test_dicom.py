import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from cpath_race.errors import SlideError
from cpath_race.slides.images.photo import read_photo
from cpath_race.slides.images.radiograph import read_radiograph
from tests.image_builders import dicom_file, scene

SCENE = scene(64, 64)
STORED = np.rint(SCENE * 4095).astype(np.uint16)
HUGE_STREAM = b"\xff\xd8\xff\xc3\x00\x0b\x10\xea\x60\xea\x60\x01\x01\x11\x00\xff\xd9"


def shown(path):
    return read_radiograph(path, 64).pixels[..., 0]


@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        (STORED, {}),
        (4095 - STORED, {"photometric": "MONOCHROME1"}),
        (4095 - STORED, {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}),
        (4095 - STORED, {"photometric": "MONOCHROME1", "WindowCenter": 2048, "WindowWidth": 4096}),
        (4095 - STORED, {"RescaleSlope": -1, "RescaleIntercept": 4095}),
        (STORED.astype(np.int16) - 2048, {}),
        (STORED, {"WindowCenter": "", "WindowWidth": ""}),
        (STORED, {"RescaleSlope": "", "RescaleIntercept": ""}),
        (STORED, {"WindowCenter": 2048, "WindowWidth": 4096, "VOILUTFunction": ""}),
        (STORED, {"VOILUTSequence": [pydicom.Dataset()]}),
        (
            4095 - STORED,
            {"RescaleSlope": -1, "RescaleIntercept": 4095, "WindowCenter": 2048, "WindowWidth": 4096},
        ),
    ],
)
def test_twins_give_one_picture(tmp_path, stored, tags):
    np.testing.assert_allclose(shown(dicom_file(tmp_path / "a", stored, 12, **tags)), SCENE, atol=1e-3)


def test_the_first_window_applies_after_rescaling(tmp_path):
    tags = {
        "RescaleSlope": 2,
        "RescaleIntercept": -1000,
        "WindowCenter": [3095, 0],
        "WindowWidth": [4095, 10],
    }
    expected = (2 * SCENE - 0.5).clip(0, 1)
    np.testing.assert_allclose(shown(dicom_file(tmp_path / "a", STORED, 12, **tags)), expected, atol=2e-3)


def test_a_lookup_table_takes_the_windows_place(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "US", np.rint(np.linspace(0, 1, 4096) ** 2 * 65535).astype(int).tolist())
    path = dicom_file(tmp_path / "a", STORED, 12, VOILUTSequence=[table], WindowCenter=10, WindowWidth=10)
    np.testing.assert_allclose(shown(path), SCENE**2, atol=1e-3)


@pytest.mark.parametrize("width", ["u1", "<u2"])
def test_a_table_of_bytes_may_have_more_than_256_entries(tmp_path, width):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "OW", (np.arange(4096) // 16).astype(width).tobytes())
    path = dicom_file(tmp_path / "a", STORED, 12, VOILUTSequence=[table])
    np.testing.assert_allclose(shown(path), SCENE, atol=5e-3)


@pytest.mark.parametrize(
    "tags", [{"PixelPaddingValue": 65000}, {"PixelPaddingValue": 65535, "PixelPaddingRangeLimit": 60000}]
)
def test_padding_is_black_and_does_not_set_the_scale(tmp_path, tags):
    stored = STORED.copy()
    stored[-4:] = 65000
    pixels = shown(dicom_file(tmp_path / "a", stored, **tags))
    np.testing.assert_allclose(pixels[:-4], SCENE[:-4], atol=1e-3)
    assert not pixels[-4:].any()


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=12)),
        (uid.JPEGExtended12Bit, lambda v: imagecodecs.jpeg8_encode(v, 98, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda v: imagecodecs.jpeg2k_encode(v, codecformat="J2K", bitspersample=12)),
        (uid.RLELossless, lambda v: pydicom.pixels.encoders.RLELosslessEncoder.encode(v, **LAYOUT)),
    ],
)
def test_compressed_syntaxes_decode(tmp_path, syntax, encode):
    path = dicom_file(tmp_path / "a", STORED, 12, encoded=encode(STORED), syntax=syntax)
    np.testing.assert_allclose(shown(path), SCENE, atol=5e-3)


LAYOUT = {"rows": 64, "columns": 64, "samples_per_pixel": 1, "number_of_frames": 1, "pixel_representation": 0}
LAYOUT |= {"bits_allocated": 16, "bits_stored": 12, "photometric_interpretation": "MONOCHROME2"}


def test_a_file_with_no_preamble_is_read(tmp_path):
    dataset = pydicom.dcmread(dicom_file(tmp_path / "a", STORED))
    dataset.preamble = None
    del dataset.file_meta
    dataset.save_as(tmp_path / "bare", implicit_vr=True)
    np.testing.assert_allclose(shown(tmp_path / "bare"), SCENE, atol=1e-3)


def test_a_colour_dicom_is_a_photo(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
    assert (read_photo(dicom_file(tmp_path / "a", rgb, 8, "RGB"), 32).pixels == rgb).all()


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "claims 60,000 × 60,000"),
        ({"encoded": HUGE_STREAM, "syntax": uid.JPEGLosslessSV1}, "claims 60,000 × 60,000"),
        ({"NumberOfFrames": 30}, "30 frames"),
        ({"SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage}, "--modality slide"),
        ({"Rows": 128}, "half-copied DICOM"),
        ({"encoded": b"12", "syntax": uid.MPEG2MPML}, "MPEG2.* cannot be decoded"),
    ],
)
def test_a_bad_dicom_is_refused_with_its_cause(tmp_path, tags, cause):
    with pytest.raises(SlideError, match=cause):
        shown(dicom_file(tmp_path / "a", STORED, **tags))


def test_the_real_files(data):
    chest, leg, scan = (
        read_radiograph(data / f"formats/{n}.dcm", 64) for n in ("RG1_J2KI", "RG3_J2KI", "JPEG-LL")
    )
    assert (chest.box, leg.box, scan.box) == ((0, 0, 1841, 1955), (0, 0, 1760, 1760), (0, 0, 256, 1024))
    assert chest.pixels[30:45, 29:35].mean() > chest.pixels[22:36, 14:22].mean() + 0.2  # spine, lung
    assert leg.pixels[10:50, 29:35].mean() > leg.pixels[10:50, 18:21].mean() + 0.2  # bone, air
    assert scan.pixels[10:50, 26:38].mean() > 5 * scan.pixels[:, :4].mean()
