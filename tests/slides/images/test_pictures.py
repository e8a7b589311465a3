import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cpath_race.errors import SlideError
from cpath_race.slides.images.fundus import graham_normalised, read_fundus
from cpath_race.slides.images.photo import read_photo
from cpath_race.slides.images.radiograph import read_radiograph
from tests.image_builders import scene

RGB = np.rint(255 * np.dstack([scene(), scene()[::-1], scene()[:, ::-1]])).astype(np.uint8)


def saved(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def gap(tile, other):
    return np.abs(tile.pixels.astype(float) - other.pixels).mean()


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(tmp_path, ending, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    tagged = Image.fromarray(RGB)
    tagged.info["exif"] = exif.tobytes()
    upright = read_photo(saved(tmp_path / "upright.png", np.asarray(ImageOps.exif_transpose(tagged))), 16)
    tile = read_photo(saved(tmp_path / f"tagged.{ending}", RGB, exif=exif), 16)
    assert gap(tile, upright) < 4
    assert tile.box == upright.box == ((0, 0, 48, 64) if orientation > 4 else (0, 0, 64, 48))


@pytest.mark.parametrize(
    ("mode", "ending"), [("CMYK", "jpg"), ("CMYK", "tif"), ("RGBA", "png"), ("P", "png")]
)
def test_other_colour_modes_give_the_same_photo(tmp_path, mode, ending):
    plain = read_photo(saved(tmp_path / "plain.png", RGB), 16)
    assert gap(read_photo(saved(tmp_path / f"a.{ending}", Image.fromarray(RGB).convert(mode)), 16), plain) < 4


def test_transparency_is_white_whatever_lies_beneath(tmp_path):
    hidden = np.dstack([RGB, np.zeros(RGB.shape[:2], np.uint8)])
    assert (read_photo(saved(tmp_path / "a.png", hidden), 16).pixels == 255).all()


def test_grey_photos_of_8_and_16_bits_agree(tmp_path):
    shallow = read_photo(saved(tmp_path / "8.png", RGB[..., 0]), 16)
    assert shallow.pixels.shape == (16, 16, 3)
    assert gap(read_photo(saved(tmp_path / "16.png", RGB[..., 0].astype(np.uint16) * 257), 16), shallow) == 0


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("16.png", lambda v: imagecodecs.png_encode((v * 65535).astype(np.uint16))),
        ("12-in-16.png", lambda v: imagecodecs.png_encode((v * 4095).astype(np.uint16))),
        ("rgb-10-in-16.png", lambda v: imagecodecs.png_encode(np.dstack([v * 1023] * 3).astype(np.uint16))),
        ("8.jpg", lambda v: imagecodecs.jpeg8_encode((v * 255).astype(np.uint8), 98)),
        ("12.jpg", lambda v: imagecodecs.jpeg8_encode((v * 4095).astype(np.uint16), 98, bitspersample=12)),
        (
            "16.jpg",
            lambda v: imagecodecs.jpeg8_encode(
                (v * 65535).astype(np.uint16), lossless=True, bitspersample=16
            ),
        ),
    ],
)
def test_a_radiograph_is_the_same_at_any_depth_and_is_not_clipped(tmp_path, name, encode):
    (tmp_path / name).write_bytes(encode(scene(64, 64)))
    pixels = read_radiograph(tmp_path / name, 64).pixels
    assert pixels.dtype == np.float32
    np.testing.assert_allclose(pixels[..., 0], scene(64, 64), atol=0.015)


def test_a_radiograph_keeps_more_than_256_levels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (scene(64, 64) * 65535).astype(np.uint16))
    assert len(np.unique(read_radiograph(tmp_path / "a.tif", 64).pixels)) > 2000


def retina(height, width, x, y, radius):
    rows, columns = np.mgrid[:height, :width]
    shade = 1 + 0.4 * (columns - x) / radius
    inside = np.hypot(columns + 0.5 - x, rows + 0.5 - y) < radius
    return ((inside * shade)[..., None] * [160, 70, 30]).astype(np.uint8)


@pytest.mark.parametrize(("ending", "height", "y"), [("png", 400, 190), ("jpg", 400, 190), ("png", 240, 120)])
def test_the_retina_is_found_beside_a_caption_and_when_cut_off(tmp_path, ending, height, y):
    photo = retina(height, 600, 350, y, 150)
    photo[5:20, 5:90] = 255
    tile = read_fundus(saved(tmp_path / f"a.{ending}", photo), 64)
    np.testing.assert_allclose(tile.box, (200, y - 150, 300, 300), atol=5)
    centred = read_fundus(saved(tmp_path / "b.png", retina(300, 300, 150, 150, 150)), 64)
    assert np.abs(tile.pixels[10:54].astype(float) - centred.pixels[10:54]).mean() < 3


def test_graham_flattens_lighting_and_amplifies_detail(tmp_path):
    assert (graham_normalised(np.full((60, 60, 3), 90, np.uint8)) == 128).all()
    waves = np.rint(100 + 10 * np.sin(np.arange(600) * 2 * np.pi / 40)).astype(np.uint8)
    normalised = graham_normalised(np.broadcast_to(waves[None, :, None], (600, 600, 3)))
    assert np.ptp(normalised[300, 100:500, 0]) / 2 == pytest.approx(28.35, abs=1)
    assert (normalised[300, :29] == 128).all()
    tile = read_fundus(saved(tmp_path / "a.png", retina(300, 300, 150, 150, 150)), 120, graham=True)
    assert np.abs(tile.pixels[30:90, 30:90].astype(int) - 128).max() <= 4


def png_claiming(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


JPEG = bytes(imagecodecs.jpeg8_encode(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8), 90))
SIZE_AT = JPEG.index(b"\xff\xc0") + 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Sign in</html>", "not in a format"),
        (JPEG[: len(JPEG) // 2], "half-copied JPEG"),
        (JPEG[: len(JPEG) // 2] + b"\xff\xd9", "half-copied JPEG"),
        (bytes(imagecodecs.png_encode(RGB))[:-900], "half-copied PNG"),
        (JPEG[:SIZE_AT] + b"\xea\x60\xea\x60" + JPEG[SIZE_AT + 4 :], "claims 60,000 × 60,000"),
        (png_claiming(10_000, 10_000), "claims 10,000 × 10,000"),
        (png_claiming(2_000_000, 2_000_000), "the limit for one image"),
        (b"\x93NUMPY\x01\x00", "--modality array"),
        (bytes(imagecodecs.png_encode(np.full((50, 70), 9, np.uint8))), "blank"),
    ],
    ids=range(10),
)
def test_a_bad_picture_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(SlideError, match=cause):
        read_radiograph(tmp_path / "a.png", 32)


def test_a_black_fundus_photo_has_no_retina(tmp_path):
    with pytest.raises(SlideError, match="No retina"):
        read_fundus(saved(tmp_path / "a.png", np.full((80, 80, 3), 2, np.uint8)), 32)


def test_a_narrower_field_is_the_middle_of_the_same_retina(tmp_path):
    path = saved(tmp_path / "a.png", retina(400, 600, 350, 190, 150))
    whole, middle = read_fundus(path, 120), read_fundus(path, 60, field=0.5)
    np.testing.assert_allclose(middle.box, (275, 115, 150, 150), atol=5)
    assert np.abs(middle.pixels.astype(float) - whole.pixels[30:90, 30:90]).mean() < 2
