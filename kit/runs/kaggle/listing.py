"""The id, title and metadata under which Kaggle lists an export."""

import os
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from kit.errors import InputError
from kit.runs.kaggle.mounts import COMPETITION_SLUG

NOTEBOOK_FILE = "kernel.ipynb"
PLACEHOLDER_OWNER = "your-username"
DATASET_SUFFIX = "-models"
# Kaggle's limits for both titles and slugs, in characters.
MIN_NAME_LENGTH = 5
MAX_NAME_LENGTH = 50
OWNER_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]*"
SLUG_PATTERN = r"[a-z0-9]+(-[a-z0-9]+)*"


@dataclass(frozen=True)
class Listing:
    """The names of a notebook on Kaggle, which calls it a kernel.

    Attributes
    ----------
    owner : str
        The Kaggle user name.
    slug : str
        The last component of the notebook's URL. Kaggle derives it from the title.
    title : str
        The displayed title.
    """

    owner: str
    slug: str
    title: str

    @property
    def kernel_id(self) -> str:
        """The notebook's ``OWNER/SLUG``."""
        return f"{self.owner}/{self.slug}"

    @property
    def dataset_slug(self) -> str:
        """The slug of the dataset that holds the fitted models."""
        return _truncate_slug(self.slug, MAX_NAME_LENGTH - len(DATASET_SUFFIX)) + DATASET_SUFFIX

    @property
    def dataset_id(self) -> str:
        """That dataset's ``OWNER/SLUG``."""
        return f"{self.owner}/{self.dataset_slug}"

    def build_kernel_metadata(self, has_dataset: bool) -> dict[str, Any]:
        """Build the content of kernel-metadata.json. With `has_dataset`, it attaches the dataset of models."""
        return {
            "id": self.kernel_id,
            "title": self.title,
            "code_file": NOTEBOOK_FILE,
            "language": "python",
            "kernel_type": "notebook",
            "is_private": True,
            "enable_gpu": False,
            "enable_internet": False,  # Kaggle's client defaults to true, which the competition does not accept
            "competition_sources": [COMPETITION_SLUG],
            "dataset_sources": [self.dataset_id] if has_dataset else [],
            "kernel_sources": [],
        }

    def build_dataset_metadata(self) -> dict[str, Any]:
        """Build the content of dataset-metadata.json."""
        return {
            "id": self.dataset_id,
            "title": _convert_slug_to_title(self.dataset_slug),
            "licenses": [{"name": "other"}],  # Kaggle requires a license, and this one grants no rights
        }


def make_listing(kernel_id: str | None, title: str | None, default_name: str) -> Listing:
    """Validate the id and the title, and derive whichever is missing from the other.

    Parameters
    ----------
    kernel_id : str or None
        ``OWNER/SLUG``. Without it, the owner is ``KAGGLE_USERNAME`` or a placeholder.
    title : str or None
        The notebook's title. It must produce the slug of `kernel_id`.
    default_name : str
        If both are missing, the title is "Realized volatility" followed by this name.
    """
    owner, slug = (_get_default_owner(), None) if kernel_id is None else _parse_kernel_id(kernel_id)
    if title is None:
        default_slug = _truncate_slug(_slugify(f"Realized volatility {default_name}"), MAX_NAME_LENGTH)
        title = _convert_slug_to_title(slug or default_slug)
    _validate_title(title)
    title_slug = _slugify(title)
    if slug and title_slug != slug:
        raise InputError(
            f"Kaggle derives the slug '{title_slug}' from the title {title!r}, but the id has the slug '{slug}'. "
            f"Use --id {owner}/{title_slug}, or omit --title."
        )
    return Listing(owner, title_slug, title)


def _get_default_owner() -> str:
    owner = os.environ.get("KAGGLE_USERNAME") or PLACEHOLDER_OWNER
    if not re.fullmatch(OWNER_PATTERN, owner):
        raise InputError(f"KAGGLE_USERNAME is {owner!r}, which is not a Kaggle user name. Correct it, or pass --id.")
    return owner


def _parse_kernel_id(kernel_id: str) -> tuple[str, str]:
    owner, _, slug = kernel_id.partition("/")
    is_well_formed = re.fullmatch(OWNER_PATTERN, owner) and re.fullmatch(SLUG_PATTERN, slug)
    if not is_well_formed or not MIN_NAME_LENGTH <= len(slug) <= MAX_NAME_LENGTH:
        raise InputError(
            f"The id {kernel_id!r} is not OWNER/SLUG: your Kaggle user name, then {MIN_NAME_LENGTH} to "
            f"{MAX_NAME_LENGTH} lowercase letters, digits and single hyphens. An example is alice/realized-volatility."
        )
    return owner, slug


def _validate_title(title: str) -> None:
    if not MIN_NAME_LENGTH <= len(title) <= MAX_NAME_LENGTH:
        raise InputError(
            f"The title {title!r} has {len(title)} characters, and Kaggle accepts {MIN_NAME_LENGTH} to "
            f"{MAX_NAME_LENGTH}. Change --title."
        )
    # Kaggle transliterates other scripts by rules that `_slugify` does not reproduce.
    is_latin = title.isprintable() and _remove_accents(title).isascii()
    if not is_latin or len(_slugify(title)) < MIN_NAME_LENGTH:
        raise InputError(
            f"The title {title!r} has no predictable slug. Write it on one line in Latin letters, digits and "
            f"punctuation, with at least {MIN_NAME_LENGTH} letters or digits."
        )


def _slugify(title: str) -> str:
    """Derive a slug as Kaggle does, which drops a comma between digits: "1,000 Stocks" gives "1000-stocks"."""
    text = re.sub(r"(?<=\d),(?=\d)", "", _remove_accents(title).lower())
    return "-".join(re.findall("[a-z0-9]+", text))


def _truncate_slug(slug: str, max_length: int) -> str:
    return slug[:max_length].rstrip("-")


def _remove_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def _convert_slug_to_title(slug: str) -> str:
    return slug.replace("-", " ").capitalize()
