"""Labeled Faces in the Wild, View 2: its pairs file, and where its files are."""

import tarfile
from pathlib import Path

from filelock import FileLock

from patchface.eval.pairs import PairList
from patchface.files.cache import cache_folder, download
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.tables import Row, Table, read_table
from patchface.files.writing import new_folder

# The mirror that scikit-learn uses: the original photos, and View 2.
ARCHIVE = (
    "https://ndownloader.figshare.com/files/5976018",
    "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
)
VIEW_2 = "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592"
_PAIRS = ("https://ndownloader.figshare.com/files/5976006", VIEW_2)
SUFFIXES = (".jpg", ".png", ".jpeg")
_EXPECTED = "a name and two numbers, or two names with a number each"


def read_pairs(path: Path) -> PairList:
    """Read a pairs.txt: the numbers of folds and of pairs of each kind, then the pairs."""
    table = read_table(path, _EXPECTED, is_pair)
    pairs = [(*pair_names(table, row), len(row.cells) == 3) for row in table.records]
    size = _fold_size(table)
    return PairList.of([(*pair, 1 + index // size) for index, pair in enumerate(pairs)])


def is_pair(cells: list[str]) -> bool:
    return len(cells) >= 3 and cells[-1][:1].isdigit() and cells[1][:1].isdigit()


def pair_names(table: Table, row: Row) -> tuple[str, str]:
    """Each as `Person/Person_0001`."""
    if len(row.cells) > 4:
        raise table.error(row, f"expected {_EXPECTED}")
    second = (0, 2) if len(row.cells) == 3 else (2, 3)
    return photo_name(table, row, 0, 1), photo_name(table, row, *second)


def photo_name(table: Table, row: Row, name: int, number: int) -> str:
    person = row.cells[name]
    if Path(person).name != person or person in ("", ".."):
        raise table.error(row, f"{person!r} is not a person's name")
    return f"{person}/{person}_{table.integer(row, number):04}"


def _fold_size(table: Table) -> int:
    counts = [row for row in table.preamble if row.cells and all(map(str.isdecimal, row.cells))]
    if not counts or len(counts[-1].cells) != 2:
        raise InputError(
            f"{table.path} must start with the numbers of folds and of pairs of each kind in a "
            "fold, as View 2's pairs.txt does with 10 and 300."
        )
    folds, each = map(int, counts[-1].cells)
    if len(table.records) != 2 * folds * each:
        raise table.error(
            counts[-1], f"it promises {2 * folds * each} pairs, and {len(table.records)} follow"
        )
    return 2 * each


def download_lfw() -> Path:
    """The folder of photos, fetched into the cache on first use."""
    home = cache_folder("lfw")
    with FileLock(home / "download.lock"):
        if not (home / "photos").exists():
            archive = _fetch(
                *ARCHIVE, "lfw.tgz", f"its folder with LFW=DIR or {argument('images')}"
            )
            with new_folder(home / "photos") as scratch, tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
            archive.unlink()
    return home / "photos"


def _fetch(url: str, sha256: str, name: str, advice: str) -> Path:
    try:
        return download(url, sha256, cache_folder("lfw") / name)
    except InputError as error:
        raise InputError(f"{error} If you have LFW, name {advice}.") from None


def find_beside(folder: Path, name: str) -> Path | None:
    """Something kept in the folder of photos or next to it."""
    places = (folder / name, folder.absolute().parent / name)
    return next((path for path in places if path.exists()), None)


def find_pairs_file(folder: Path) -> Path:
    advice = f"its pairs.txt with {argument('pairs')}, or put it beside the photos"
    return find_beside(folder, "pairs.txt") or _fetch(*_PAIRS, "pairs.txt", advice)


def find_photos(folder: Path, names: list[str]) -> list[Path]:
    """Each name's file, in `folder` or in the one folder inside it that holds the people."""
    person = names[0].partition("/")[0]
    roots = (
        [folder]
        if (folder / person).is_dir()
        else sorted(child for child in folder.iterdir() if (child / person).is_dir())
    )
    if len(roots) > 1:
        raise InputError(
            f"{folder} has several copies of LFW. Name one: {', '.join(map(str, roots))}."
        )
    root = roots[0] if roots else folder

    def find(name: str) -> Path | None:
        files = (root / f"{name}{suffix}" for suffix in (*SUFFIXES, ".JPG", ".PNG"))
        return next((file for file in files if file.is_file()), None)

    photos = [find(name) for name in names]
    if missing := [name for name, photo in zip(names, photos, strict=True) if photo is None]:
        raise InputError(
            f"{root} lacks {len(missing):,} of the {len(names):,} photos that the pairs name, such "
            f"as {missing[0]}.jpg. A benchmark drops no pair."
        )
    return [photo for photo in photos if photo]
