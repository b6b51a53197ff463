"""Messages on how an image set's cameras were estimated, and on which of them are not verified."""

from collections.abc import Iterable, Sequence

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.photo import Photo
from scanmend.app.photogrammetry.camera_estimate import CameraEstimate, EstimationMethod, Rejection
from scanmend.app.photogrammetry.camera_recovery import is_colmap_installed

_MAX_LISTED_NAMES = 5
_METHODS = {
    EstimationMethod.FEATURES: "recovered from features that the images share",
    EstimationMethod.SILHOUETTES: "recovered from the silhouettes",
}
_SET_REASONS = {
    Rejection.NO_SILHOUETTES: "too few images show a silhouette. Take 20 or more, against a plain background",
    Rejection.INCONSISTENT: (
        "no cameras were found that fit the silhouettes. Correct the masks, or take 20 or more photos in order around "
        "the object, from 20° to 50° above it"
    ),
    Rejection.AMBIGUOUS: (
        "the object is symmetric, so its silhouettes fit several sets of cameras. Put it on a patterned surface"
    ),
    Rejection.IMPRECISE: (
        "the silhouettes do not determine the cameras. That happens if the object is round, flat or thin, or if the "
        "photos are level with it or out of order. Put it on a patterned surface, and photograph it from above"
    ),
}
_PHOTO_REASONS = {
    Rejection.NO_SILHOUETTES: "no camera could be found",
    Rejection.INCONSISTENT: "no camera fits the mask",
    Rejection.AMBIGUOUS: "the silhouette fits several cameras",
    Rejection.IMPRECISE: "the silhouette does not determine the camera",
}


def describe_estimate(estimate: CameraEstimate, photos: Sequence[Photo]) -> list[Assumption]:
    """Return the assumptions that report `estimate`, which is for `photos`."""
    if estimate.rejection:
        assumptions = [Assumption(AssumptionKind.UNVERIFIED_CAMERAS, _describe_rejection(estimate, estimate.rejection))]
    else:
        verb = "verified against them" if estimate.method is EstimationMethod.SILHOUETTES else "verified by silhouettes"
        assumptions = [
            Assumption(AssumptionKind.RECOVERED_CAMERAS, f"cameras: {_METHODS[estimate.method]}, and {verb}")
        ]

    def add_list(kind: AssumptionKind, title: str, indices: Sequence[int]) -> None:
        if indices:
            assumptions.append(Assumption(kind, f"{title}: {format_photo_names(photos, indices)}"))

    rejections = estimate.photo_rejections
    add_list(
        AssumptionKind.RECOVERED_CAMERAS,
        "placed against the reconstructed shape, to within a few degrees",
        estimate.placed_indices,
    )
    add_list(
        AssumptionKind.UNVERIFIED_CAMERAS,
        "cameras that features support, but that are NOT VERIFIED, as their masks disagree",
        [index for index in rejections if index in estimate.cameras],
    )
    dropped_indices = [index for index in range(len(photos)) if estimate.cameras and index not in estimate.cameras]
    for rejection, reason in _PHOTO_REASONS.items():
        indices = [index for index in dropped_indices if rejections.get(index, Rejection.NO_SILHOUETTES) is rejection]
        add_list(AssumptionKind.OMITTED_IMAGE, f"dropped, as {reason}", indices)
    return assumptions


def _describe_rejection(estimate: CameraEstimate, rejection: Rejection) -> str:
    if estimate.method is EstimationMethod.FEATURES and rejection in (Rejection.AMBIGUOUS, Rejection.IMPRECISE):
        return f"cameras: recovered from few features, but NOT VERIFIED, as {_SET_REASONS[rejection]}"
    if estimate.method is EstimationMethod.FEATURES:
        return (
            f"cameras: {_METHODS[estimate.method]}, but NOT VERIFIED, as the masks do not confirm them. Either the "
            "masks or the cameras are wrong: correct the masks"
        )
    outcome = f"{_METHODS[estimate.method]}, but NOT VERIFIED" if estimate.cameras else "NOT RECOVERED"
    feature_reason = (
        "Matching features failed" if is_colmap_installed() else "Matching features requires pycolmap, which is missing"
    )
    return f"cameras: {outcome}. {feature_reason}, and {_SET_REASONS[rejection]}"


def format_photo_names(photos: Sequence[Photo], indices: Iterable[int]) -> str:
    """List the names of the `photos` at `indices`, truncated to `_MAX_LISTED_NAMES`."""
    names = [photos[index].name for index in sorted(indices)]
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
