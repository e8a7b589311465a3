import gzip

import h5py
import numpy as np
import pytest
import tifffile

from cpath_race.errors import SlideError
from cpath_race.slides.images.array import count_channels, read_array
from tests.image_builders import scene

PLANES = np.stack([scene(32, 32) * (channel + 1) / 5 for channel in range(5)])
VALUES = PLANES * 8e5 - 1e5


def hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name.replace("__", "/")] = values
    return path


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", np.save),
        ("a.npz", np.savez_compressed),
        ("a.tif", lambda path, values: tifffile.imwrite(path, values, photometric="minisblack")),
        ("a.h5", lambda path, values: hdf5(path, scan__image=values, wavelengths=np.arange(5))),
    ],
)
def test_every_container_and_layout_gives_one_tile(tmp_path, name, write, last):
    write(tmp_path / name, np.moveaxis(VALUES, 0, 2) if last else VALUES)
    assert count_channels(tmp_path / name, None) == 5
    np.testing.assert_allclose(
        read_array(tmp_path / name, 32, 5).pixels, np.moveaxis(PLANES, 0, 2), atol=1e-5
    )


def test_a_value_range_keeps_amplitude_and_gaps_are_dark(tmp_path):
    plane = scene(32, 32) * 50
    plane[-1] = np.nan
    np.save(tmp_path / "a.npy", plane)
    pixels = read_array(tmp_path / "a.npy", 32, 1, value_range=(0, 100)).pixels[..., 0]
    np.testing.assert_allclose(pixels, np.nan_to_num(plane) / 100, atol=1e-5)


def test_a_frame_of_a_patato_scan_is_chosen_by_index(tmp_path):
    frames = np.stack([VALUES[::-1], VALUES])[:, :, None]
    path = hdf5(
        tmp_path / "a.h5", raw_data=np.zeros((2, 5, 16, 200)), recons__model__0=frames, GEOMETRY=VALUES[0]
    )
    tile = read_array(path, 32, 5, "/recons/model/0[1]")
    np.testing.assert_allclose(tile.pixels, np.moveaxis(PLANES, 0, 2), atol=1e-5)
    for dataset, cause in {
        None: r'--dataset "recons/model/0\[0\]"',
        "recons/model/0[2]": "frames 0 to 1",
        "recons/modl/0": "Did you mean 'recons/model/0'",
        "raw_data": "raw time series.*recons/model/0",
    }.items():
        with pytest.raises(SlideError, match=cause):
            read_array(path, 32, 5, dataset)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (VALUES[:2], "2 channels, where 1"),
        (np.ones((256, 2030), np.uint8), "raw time series"),
        (np.ones(500), "not an image's"),
        (np.ones((16, 16, 16)), "not an image's"),
        (np.ones((2, 3, 16, 16)), "series or a volume"),
        (np.full((16, 16), np.nan), "finite"),
        (np.ones((16, 16), complex), "not real numbers"),
        (np.full((16, 16), None), "more than numbers"),
    ],
)
def test_what_is_not_an_image_is_refused(tmp_path, values, cause):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(SlideError, match=cause):
        read_array(tmp_path / "a.npy", 16, 1)


def test_a_choice_of_datasets_or_an_absurd_size_is_refused(tmp_path):
    with h5py.File(hdf5(tmp_path / "a.h5", image=VALUES), "a") as file:
        file.create_dataset("huge", (900_000, 900_000), "f4", chunks=(64, 64))
    with pytest.raises(SlideError, match="--dataset: huge, image"):
        read_array(tmp_path / "a.h5", 16, 5)
    with pytest.raises(SlideError, match="claims 900,000 × 900,000"):
        read_array(tmp_path / "a.h5", 16, 1, "huge")


def test_the_real_files(data, tmp_path):
    packed, path = data / "formats/patato_test_data.hdf5.gz", tmp_path / "patato.hdf5"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    with h5py.File(path) as file:
        expected = np.moveaxis(file["recons/Reference Backprojection/0"][0, :, 0], 0, 2)
    np.testing.assert_allclose(
        read_array(path, 333, 2).pixels, (expected - expected.min()) / np.ptp(expected), atol=1e-5
    )
    assert read_array(path, 32, 1, "so2/Reference Backprojection/0").box == (0, 0, 111, 111)
    for file, dataset, cause in [
        (path, "raw_data", "raw time series"),
        (data / "formats/ipasc_compatible_V1.hdf5", None, "raw time series"),
        (packed, None, "gzip"),
        (data / "formats/RG3_J2KI.dcm", None, "DICOM.*radiograph"),
    ]:
        with pytest.raises(SlideError, match=cause):
            read_array(file, 32, 2, dataset)
