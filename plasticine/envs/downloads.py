"""Where the files of the published data sets are."""

from pathlib import Path
from typing import NamedTuple

import pooch

from plasticine.errors import ConfigError, require

CACHE_VARIABLE = "PLASTICINE_DATA"


class Published(NamedTuple):
    url: str
    checksums: dict[str, str]


PUBLISHED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "fashion-mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar100": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-binary.tar.gz": "md5:03b5dce01913d631647c71ecec9e9cb8"},
    ),
}


def download(name: str) -> list[Path]:
    """The data set's files in the cache, each fetched if it is missing or fails its checksum."""
    url, checksums = PUBLISHED[name]
    root = pooch.create(pooch.os_cache("plasticine"), url, env=CACHE_VARIABLE).abspath
    cache = pooch.create(root / name, url, registry=checksums)
    try:
        return [Path(cache.fetch(file, progressbar=True)) for file in checksums]
    except (OSError, ValueError) as error:
        is_damaged = isinstance(error, ValueError)
        reason = "what arrived has the wrong checksum" if is_damaged else type(error).__name__
        raise ConfigError(
            f"it could not be downloaded ({reason}). Put {', '.join(checksums)} from {url} in "
            f"{cache.abspath}, or in a folder that you name as data.dataset.folder."
        ) from error


def find_in(folder: Path, name: str) -> list[Path]:
    """The same files, perhaps unpacked, in a user's folder or in one of that name inside it."""
    url, checksums = PUBLISHED[name]
    folder = folder / name if (folder / name).is_dir() else folder
    found = []
    for file in checksums:
        plain = file.removesuffix(".gz")
        forms = (file, plain, plain.replace("-idx", ".idx"))
        present = [folder / form for form in forms if (folder / form).is_file()]
        if plain.endswith(".tar"):
            present += filter(Path.is_dir, [folder / plain.removesuffix(".tar")])
        require(present, f"data.dataset.folder: {folder} has no {file}. Put it there, from {url}")
        found.append(present[0])
    # MNIST and Fashion-MNIST name their files alike.
    for other, (_, theirs) in PUBLISHED.items():
        checksum = theirs.get(found[-1].name)
        require(
            other == name or not (checksum and pooch.hashes.hash_matches(found[-1], checksum)),
            f"data.dataset.folder: {folder} holds {other}, not {name}",
        )
    return found
