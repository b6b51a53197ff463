"""The counts, errors and notes of a batch."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self, cast

from scanmend.app.core.counts import format_count
from scanmend.app.core.hints import COMMAND_LINE_HINTS, Hint, HintTexts, Message, render_message
from scanmend.app.utils.parallel import JobResult


class SkipReason(StrEnum):
    """The reason for skipping an item. Each value completes the sentence "Skipped N with ..."."""

    ALREADY_APPROVED = "approved labels of its own"
    CONFLICT = "a merge conflict"
    DIFFERENT_SCENE = "another arrangement than the approved views"
    EXISTING_LABELS = "labels already"
    LOCKED = "someone else's lock"
    NO_APPROVED_LABELS = "no approved labels"
    NO_GRID = "no pixel grid"
    NO_LABELS = "no labels"
    NO_MATCH = "no labels in the source"
    NO_POINTS = "no points"
    NO_POSE = "no pose"
    NOT_A_TARGET = "no entry in the dataset's targets file"
    OUTDATED = "outdated labels"
    PROTECTED_LABELS = "drawn or approved labels"
    REJECTED_OR_SKIPPED = "rejected or skipped labels"
    SAME_STATUS = "that status already"
    UNCONFIRMED_DEPTH = "depth that no other view confirms (check the poses)"


_SKIP_HINTS: dict[SkipReason, Hint] = {SkipReason.PROTECTED_LABELS: Hint.OVERWRITE_LABELS}


@dataclass
class BatchReport:
    """The outcome of a batch. `verb` (past tense) and `noun` (singular) word its summary.

    An entry of `errors` or `notes` that has a hint is a `Message`.
    """

    verb: str
    noun: str = "scan"
    completed_count: int = 0
    skipped: Counter[SkipReason] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def collect_results[Job, Result](
        self, job_results: Iterable[JobResult[Job, Result]], *, count: bool = True
    ) -> Iterator[tuple[Job, Result]]:
        """Yield each successful job with its result, and record the errors. `count` adds to `completed_count`."""
        for job_result in job_results:
            if job_result.error:
                self.errors.append(job_result.error.message)
            else:
                self.completed_count += count
                yield job_result.job, cast(Result, job_result.result)

    def count_results(self, job_results: Iterable[JobResult[Any, Any]]) -> Self:
        """Consume `job_results`, each of whose results is None for a completed job or else a `SkipReason`."""
        for _, skip_reason in self.collect_results(job_results, count=False):
            if skip_reason is None:
                self.completed_count += 1
            else:
                self.record_skipped(skip_reason, 1)
        return self

    def record_skipped(self, skip_reason: SkipReason, item_count: int) -> None:
        """Record that `item_count` items were skipped because of `skip_reason`."""
        if item_count:
            self.skipped[skip_reason] += item_count

    @property
    def summary(self) -> str:
        """The counts in one line, in command-line terms."""
        return self.format_summary(COMMAND_LINE_HINTS)

    def format_summary(self, hint_texts: HintTexts) -> str:
        """Return the counts in one line, with hints worded by `hint_texts`."""
        sentences = [f"{self.verb} {format_count(self.completed_count, self.noun)}."]
        for skip_reason, item_count in self.skipped.items():
            message = Message(f"Skipped {item_count} with {skip_reason}.", _SKIP_HINTS.get(skip_reason))
            sentences.append(render_message(message, hint_texts))
        if self.errors:
            sentences.append(f"{len(self.errors)} failed.")
        return " ".join(sentences)
