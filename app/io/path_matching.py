"""Pair the paths that other tools write with the user's scans, image sets and photos.

A reference pairs with a target of the same name if the directories of one are a subsequence of the other's, and nothing
contradicts the pair. Each reference goes to its best target, and each target takes its best reference; a tie is an
error. Candidates come from hash lookups, so the time is linear in the number of paths, however many share a name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import combinations, takewhile
from pathlib import Path
from urllib.parse import unquote

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.sidecars import list_directory

_CONTENT_WORD = re.compile(
    r"(scan|cloud|point|depth|disp|image|img|jpegimage|photo|frame|rendering|rgb|colou?r|gray|intensity|mask|label"
    r"|annotation|prediction|result|output|export|pose|voxel|part|artefact|data|dataset|obj)s?"
    r"|visib|truth|gt|out|default|segmentation(object|class)?(png)?"
)
"""Words that state what a directory contains, and so do not identify a capture."""
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_COLOR_SUFFIX = re.compile(r"[._-](colou?r|rgb|intensity)$")
_UPLOAD_MARKERS = re.compile(r"^[0-9a-f]{8}(-|__)|(_(png|jpe?g|tiff?|bmp))?\.rf\.[0-9a-z]{20,32}$")
"""Label Studio prepends eight hex digits to a name; Roboflow appends the former suffix and a hash."""
_MAX_SKIPPED_DIRECTORIES = 4
"""How many directories one side of a pair may have that the other lacks, not counting leading ones."""
_CHECKED_ANCESTOR_COUNT = 2
"""How many of a target's unmatched ancestors are checked for a contradiction, innermost first."""

type _Directories = tuple[str, ...]
type _Rank = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Reference[Value]:
    """A foreign file, or a record in one, that names a target."""

    path: str
    """Relative to the source directory, without the suffix. Either kind of slash separates directories."""
    value: Value
    description: str
    """Identifies it in messages."""
    scene_id: int | None = None
    """The BOP scene, if the format states one."""

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in re.split(r"[/\\]", self.path.lower()) if part not in ("", ".", "..")) or ("",)


@dataclass(frozen=True, eq=False)
class Target:
    """A scan, an image set or a photo."""

    path: Path
    base_directory: Path
    """The directory that was opened. A reference may omit it and its ancestors."""
    names: Sequence[str]
    """The lower-case names by which a reference may call it, most specific first."""

    @cached_property
    def parents(self) -> _Directories:
        return tuple(part.lower() for part in self.path.parts[1:-1])

    @cached_property
    def relative_parents(self) -> _Directories:
        return self.parents[len(self.base_directory.parts) - 1 :]

    @property
    def description(self) -> str:
        return "/".join(self.path.parts[-2 - len(self.relative_parents) :])


@dataclass(frozen=True)
class Matches[Value]:
    """The result of `PathMatcher.match`, by target path."""

    values: dict[Path, Value] = field(default_factory=dict)
    ambiguities: dict[Path, str] = field(default_factory=dict)
    rejections: list[str] = field(default_factory=list)
    """Why references were not paired with an otherwise unpaired target of their name."""

    def get(self, path: Path) -> Value | None:
        """Return the value paired with the target at `path`. Raise `ScanmendError` if its pairing is ambiguous."""
        if path in self.ambiguities:
            raise ScanmendError(self.ambiguities[path])
        return self.values.get(path)


@dataclass(frozen=True)
class _SourceSummary:
    """What all references together show about the layout of their source."""

    directories: set[str]
    scene_ids: set[int]
    repeats_names_across_splits: bool


class PathMatcher:
    """An index of `targets`, for references that are relative to `source_directory`."""

    def __init__(self, targets: Iterable[Target], source_directory: Path | None = None) -> None:
        self._source_directory = source_directory
        self._targets_by_name: dict[str, list[tuple[Target, int]]] = defaultdict(list)
        self._target_directories: set[str] = set()
        self._source_parents: dict[Path, _Directories] = {}
        for target in targets:
            self._target_directories.update(_get_identifiers(target.relative_parents))
            for name, penalty in _list_spellings(target.names, target.names).items():
                self._targets_by_name[name].append((target, penalty))

    def match_references[Value](self, references: Iterable[Reference[Value]]) -> Matches[Value]:
        """Pair each target with at most one of `references`."""
        references = list(references)
        summary = _summarize_source(references)
        references_by_name: dict[str, list[tuple[Reference[Value], int]]] = defaultdict(list)
        for reference in references:
            name = reference.parts[-1]
            names = name, _COLOR_SUFFIX.sub("", name)
            original_name = _UPLOAD_MARKERS.sub("", unquote(name))
            for spelling, penalty in _list_spellings(names, [_COLOR_SUFFIX.sub("", original_name)]).items():
                if spelling in self._targets_by_name:
                    references_by_name[spelling].append((reference, penalty))

        penalties: dict[Reference[Value], dict[Target, int]] = defaultdict(dict)
        for name, named_references in references_by_name.items():
            for reference, target, penalty in self._find_candidates(named_references, self._targets_by_name[name]):
                penalties[reference][target] = min(penalty, penalties[reference].get(target, penalty))

        claims: dict[Target, dict[Reference[Value], _Rank]] = defaultdict(dict)
        best_targets: dict[Reference[Value], list[Target]] = {}
        for reference, target_penalties in penalties.items():
            consistent = {
                target: (*self._rank_directories(reference, target), -penalty)
                for target, penalty in target_penalties.items()
                if not self._is_contradicted(reference, target, summary)
            }
            best_targets[reference] = _select_best(consistent)
            for target in best_targets[reference]:
                claims[target][reference] = consistent[target]

        matches = Matches[Value]()
        for target, reference_ranks in claims.items():
            best_references = _select_best(reference_ranks)
            if message := _describe_ambiguity(target, best_references, best_targets[best_references[0]], summary):
                matches.ambiguities[target.path] = message
            else:
                matches.values[target.path] = best_references[0].value
        for name, named_references in references_by_name.items():
            unpaired = next((target for target, _ in self._targets_by_name[name] if target not in claims), None)
            matches.rejections.extend(
                f"{reference.description} was not paired with {unpaired.description}: "
                "its path or scene id belongs to another directory."
                for reference, _ in named_references
                if unpaired and not best_targets.get(reference)
            )
        return matches

    def _get_source_parents(self, target: Target) -> _Directories:
        """Return the source directory's path, without the ancestors that it shares with `target.base_directory`."""
        if target.base_directory not in self._source_parents:
            parts = self._source_directory.parts if self._source_directory else ()
            shared_count = _count_common_prefix(parts, target.base_directory.parts)
            self._source_parents[target.base_directory] = tuple(part.lower() for part in parts[shared_count:])
        return self._source_parents[target.base_directory]

    def _find_candidates[Value](
        self, references: list[tuple[Reference[Value], int]], targets: list[tuple[Target, int]]
    ) -> Iterator[tuple[Reference[Value], Target, int]]:
        """Yield the pairs in which one side's relative directories all occur in the other side's path, in order."""
        references_by_path, targets_by_path = defaultdict(list), defaultdict(list)
        for reference, penalty in references:
            references_by_path[_get_identifiers(reference.parts[:-1])].append((reference, penalty))
        for target, penalty in targets:
            targets_by_path[_get_identifiers(target.relative_parents)].append((target, penalty))
        reference_depths, target_depths = {*map(len, references_by_path)}, {*map(len, targets_by_path)}
        for target, target_penalty in targets:
            for key in _list_subsequences(_get_identifiers(target.parents), reference_depths):
                for reference, penalty in references_by_path.get(key, ()):
                    yield reference, target, penalty + target_penalty
        source_parents = self._get_source_parents(targets[0][0])
        for reference, penalty in references:
            for key in _list_subsequences(_get_identifiers(source_parents + reference.parts[:-1]), target_depths):
                for target, target_penalty in targets_by_path.get(key, ()):
                    yield reference, target, penalty + target_penalty

    def _rank_directories[Value](self, reference: Reference[Value], target: Target) -> _Rank:
        reference_parents = self._get_source_parents(target) + reference.parts[:-1]
        reference_path, target_path = _normalize(reference_parents), _normalize(target.parents)
        is_shared = [name in target_path for name in _normalize(reference.parts[:-1])]
        is_shared += [name in reference_path for name in _normalize(target.relative_parents)]
        return (
            is_shared.count(True),
            -is_shared.count(False),
            _count_common_prefix(reference_path[::-1], target_path[::-1]),
            _count_common_prefix(reference_parents[::-1], target.parents[::-1]),
            -len({*reference.parts[:-1]} ^ {*target.relative_parents}),
        )

    def _is_contradicted[Value](self, reference: Reference[Value], target: Target, summary: _SourceSummary) -> bool:
        """Return whether a scene id, a split or a directory shows that `reference` is for another capture."""
        source_parents = self._get_source_parents(target)
        reference_path = _get_identifiers(source_parents + reference.parts[:-1])
        scene_id = _find_scene_id(source_parents + reference.parts[:-1], reference.scene_id)
        if scene_id is not None and _find_scene_id(target.parents) not in (None, scene_id):
            return True
        if _has_other_split(reference, target, summary):
            return True

        # The user chose the source directory, so its name counts only against directories inside the project.
        omitted = [name for name in _get_identifiers(target.relative_parents) if name not in reference_path]
        target_path = _normalize(target.parents)
        for name in _get_identifiers(source_parents)[-1:] if omitted else ():
            if name not in target_path and (name in self._target_directories or _is_numbered_like(name, omitted)):
                return True

        extra = [name for name in reference.parts[:-1] if not {*_normalize((name,))} <= {*target_path}]
        if not extra:
            return False
        ancestors = [
            parent for parent in target.path.parents if not {*_normalize((parent.name.lower(),))} <= {*reference_path}
        ][:_CHECKED_ANCESTOR_COUNT]
        ancestor_names = _get_identifiers(tuple(parent.name.lower() for parent in ancestors))
        if any(
            name in summary.directories or _is_numbered_like(extra_name, [name])
            for extra_name in _get_identifiers(tuple(extra))
            for name in ancestor_names
        ):
            return True
        # A file of the target's name in the directory that the reference states, even if that was not opened.
        locations = [(target.base_directory, target.base_directory), *((path.parent, path) for path in ancestors)]
        return any(
            (directory / target.path.relative_to(replaced)).exists()
            for parent, replaced in locations
            for name in extra
            if (directory := list_directory(parent).get(name))
        )


def _has_other_split[Value](reference: Reference[Value], target: Target, summary: _SourceSummary) -> bool:
    """Labelling services assign splits anew, so a split matters only where names repeat between splits."""
    target_splits = _get_splits(target.parents[-3:])
    reference_splits = _get_splits(reference.parts[:-1])
    names_repeat = (
        summary.repeats_names_across_splits
        or (reference.scene_id is not None and _find_scene_id(target.parents) is not None)
        or (reference.parts[-1].isdecimal() and bool(_get_splits(target.relative_parents)))
    )
    return names_repeat and bool(target_splits and reference_splits) and target_splits[-1] not in reference_splits


def _describe_ambiguity[Value](
    target: Target, references: list[Reference[Value]], targets: list[Target], summary: _SourceSummary
) -> str | None:
    """`references` are the best for `target`, and `targets` are the best for the first of them."""
    if references[0].scene_id is not None and len(summary.scene_ids) > 1 and _find_scene_id(target.parents) is None:
        return (
            f"The source covers {len(summary.scene_ids)} BOP scenes, and the path of {target.description} has no scene "
            f"id. Name its scene directory after the id, as in {references[0].scene_id:06d}."
        )
    if len(references) > 1:
        return (
            f"Both {references[0].description} and {references[1].description} match {target.description}. "
            "Use a source that has only one of them, or put each in a directory named like that of its data."
        )
    if len(targets) > 1:
        other = targets[targets[0] is target]
        return (
            f"{references[0].description} matches both {target.description} and {other.description}. "
            "Open only one of them, or give the source their directories and full names."
        )
    return None


def _summarize_source[Value](references: Sequence[Reference[Value]]) -> _SourceSummary:
    splits_by_path = defaultdict(set)
    directories: set[str] = set()
    for reference in references:
        identifiers = _get_identifiers(reference.parts[:-1])
        directories.update(identifiers)
        splits_by_path[identifiers, reference.parts[-1]].add(_get_splits(reference.parts[:-1]))
    scene_ids = {reference.scene_id for reference in references if reference.scene_id is not None}
    return _SourceSummary(directories, scene_ids, any(len(splits) > 1 for splits in splits_by_path.values()))


def _list_spellings(names: Sequence[str], upload_names: Sequence[str]) -> dict[str, int]:
    """Map each lookup key to a penalty. Upload services replace punctuation, so `upload_names` are keyed without it."""
    keys = [*names, *("/" + re.sub(r"[\W_]+", "_", name) for name in upload_names)]
    return {key: keys.index(key) for key in keys}


@lru_cache(maxsize=65536)
def _normalize(directories: _Directories) -> _Directories:
    """Drop content words, separate the split, and strip leading zeros: `masks_day1/test_pbr` gives day1, test, pbr."""
    names: list[str] = []
    for directory in directories:
        # `images_4` contains the same photos as `images`, downscaled by that factor.
        words = re.split(r"[\W_]+", re.sub(r"^images_\d+$", "", directory))
        names += (_SPLITS[word] for word in words if word in _SPLITS)
        words = [word for word in words if word and word not in _SPLITS and not _CONTENT_WORD.fullmatch(word)]
        if words:
            names.append("_".join(str(int(word)) if word.isdecimal() else word for word in words))
    return tuple(names)


def _get_identifiers(directories: _Directories) -> _Directories:
    return tuple(name for name in _normalize(directories) if name not in _SPLITS)


def _get_splits(directories: _Directories) -> _Directories:
    return tuple(name for name in _normalize(directories) if name in _SPLITS)


def _find_scene_id(directories: _Directories, stated_id: int | None = None) -> int | None:
    """Return `stated_id`, or the BOP scene id of a path that ends in `000002`, `000002/depth` or `2/depth`."""
    match = re.search(r"(?:^|/)(?:(0\d{5})(?:/[^/]+)?|(\d+)/depth[^/]*)$", "/".join(directories[-2:]))
    return int(match[1] or match[2]) if match and stated_id is None else stated_id


def _is_numbered_like(name: str, others: Iterable[str]) -> bool:
    """Return whether `name` differs from one of `others` only in its numbers, as `day1` does from `day2`."""

    def get_pattern(text: str) -> str:
        # A bare number may be an index or a date, and these must not contradict each other.
        return str(len(text) > 3) if text.isdecimal() else re.sub(r"\d+", "#", text)

    return any(other != name and get_pattern(other) == get_pattern(name) for other in others)


def _list_subsequences(directories: _Directories, lengths: Iterable[int]) -> set[_Directories]:
    return {
        key for length in lengths for key in combinations(directories[-length - _MAX_SKIPPED_DIRECTORIES :], length)
    }


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _select_best[Key](ranks: dict[Key, _Rank]) -> list[Key]:
    best_rank = max(ranks.values(), default=())
    return [key for key, rank in ranks.items() if rank == best_rank]
