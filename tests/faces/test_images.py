import numpy as np
import pillow_heif
import pytest
from PIL import Image

from patchface.faces import images
from patchface.faces.datasets.folders import files_below
from patchface.faces.images import ImageError, read_image
from patchface.faces.synthetic import draw_face

from support import SEETA

BGR = draw_face(SEETA, 1)[:, 28:228]
PICTURE = Image.fromarray(BGR[..., ::-1])
# For each EXIF orientation, how a camera would have stored the upright picture.
STORED = dict(
    enumerate(
        [
            "FLIP_LEFT_RIGHT",
            "ROTATE_180",
            "FLIP_TOP_BOTTOM",
            "TRANSPOSE",
            "ROTATE_90",
            "TRANSVERSE",
            "ROTATE_270",
        ],
        2,
    )
)


def difference(path, expected=BGR):
    return np.abs(read_image(path).astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.png", "RGBA"),
        ("a.gif", "RGB"),
        ("a.webp", "RGB"),
        ("a.avif", "RGB"),
        ("a.pnm", "RGB"),
    ],
)
def test_every_form_gives_the_same_picture(name, mode, tmp_path):
    PICTURE.convert(mode).save(tmp_path / name)
    assert difference(tmp_path / name) < 6


def test_grey_of_8_and_16_bits(tmp_path):
    grey = np.array(PICTURE.convert("L"))
    for name, values in (("8.png", grey), ("16.png", grey.astype("u2") * 257)):
        Image.fromarray(values).save(tmp_path / name)
        assert difference(tmp_path / name, grey[..., None]) == 0


@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_applied(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PICTURE.transpose(Image.Transpose[STORED[orientation]]).save(tmp_path / "a.jpg", exif=exif)
    assert difference(tmp_path / "a.jpg") < 6


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_read_upright(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = PICTURE.transpose(Image.Transpose.ROTATE_90) if orientation == 6 else PICTURE
    heic = pillow_heif.from_bytes("RGB", stored.size, stored.tobytes())
    heic.save(path := tmp_path / "a.HEIC", quality=90, exif=exif.tobytes())
    assert difference(path) < 6
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ImageError, match=r"a\.HEIC"):
        read_image(path)


@pytest.mark.parametrize("how", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_no_more(how, tmp_path):
    PICTURE.save(path := tmp_path / "a.jpg", **how)
    content = path.read_bytes()
    assert (read_image(content[:-2]) == read_image(content)).all()
    cuts = [len(content) - 100, len(content) // 2, content.rfind(b"\xff\xd3")]
    for end in (x for x in cuts if x > 0):
        with pytest.raises(ImageError, match="truncated"):
            read_image(content[:end])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.avif"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.9])
def test_a_truncated_file_is_not_half_read(name, kept, tmp_path):
    PICTURE.save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ImageError, match=name):
        read_image(path)


def test_a_picture_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    PICTURE.save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="more than 1,000 pixels"):
        read_image(tmp_path / "a.png")


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.jpg").touch()
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to(tmp_path / "a")
    assert list(map(str, files_below(tmp_path))) == ["a/1.jpg", "b/1.jpg"]
