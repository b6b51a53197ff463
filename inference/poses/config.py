"""Tuned parameters of the pose search. A `_ratio` multiplies the mesh's diameter unless its field says otherwise."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ProposalConfig:
    """Parameters of coarse pose proposal, by point-pair voting and by mask alignment."""

    references_per_instance: int = 30
    """Reference points that vote, for each instance that the masked area could contain."""
    reference_count_range: tuple[int, int] = (160, 1000)
    unmasked_reference_fraction: float = 0.25
    """Additional reference points outside all masks, as a fraction of the reference count."""
    proposals_per_instance: int = 6
    proposal_count_range: tuple[int, int] = (24, 200)
    reference_budget: int = 2800
    proposal_budget: int = 480
    """The limits on the reference points and on the proposals of all meshes together."""
    min_coarse_score: float = 0.05
    mask_sample_count: int = 30_000
    """Approximate number of pixels that are sampled over all masks."""
    min_points_per_mask: int = 13
    target_points_per_mask: int = 70
    max_views_per_mask: int = 12
    max_log_spread_distance: float = 0.5
    """Maximum distance between the log standard deviations of a mask's points and those of a template view."""
    mask_icp_distance_factor: float = 2.5
    """Initial maximum correspondence distance of mask alignment, as a multiple of the final one."""
    mask_icp_iteration_count: int = 6
    neighbourhood_radius: float = 0.4
    """Centre distance below which proposals share a location, as a multiple of `sqrt(template.area)`."""
    max_proposals_per_location: int = 6
    duplicate_distance: float = 0.15
    """Centre distance below which proposals can be duplicates, as a multiple of `sqrt(template.area)`."""
    duplicate_angle_degrees: float = 20


@dataclass(frozen=True, kw_only=True)
class ContourConfig:
    """Parameters of pose proposal from image contours. The budgets are for all meshes together."""

    position_budget: float = 2e8
    """Template positions that are evaluated."""
    match_budget: int = 1200
    """Matches that are refined coarsely."""
    match_score_exponent: float = 2
    """Refined matches are ranked by their coarse score times this power of their relative match score."""
    flipped_budget: int = 200
    """Matches that are flipped about each principal axis."""
    proposal_budget: int = 240
    min_relative_score: float = 0.15
    """Proposals below this fraction of the best coarse score are dropped."""


@dataclass(frozen=True, kw_only=True)
class AlternativeConfig:
    """Parameters of the search for flipped and shifted versions of a hypothesis."""

    min_score: float = 0.06
    """Score that a hypothesis needs for its alternatives to be tried."""
    max_logit_deficit: float = 2.5
    """They are not tried if another mesh's logit on the same pixels is higher by this much."""
    max_shaded_logit: float = 3
    """Nor are they if the hypothesis has its material's shading and a higher logit than this."""
    shift_ratios: tuple[float, ...] = (0, -0.25, -0.1, 0.1, 0.25)
    """Translations along the longest principal axis."""
    min_relative_score: float = 0.45
    """Alternatives below this fraction of the best coarse score are dropped."""
    refined_count: int = 4
    """Number of alternatives that each kind of refinement completes."""


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """All parameters of `find_poses`."""

    proposal: ProposalConfig = ProposalConfig()
    contour: ContourConfig = ContourConfig()
    alternative: AlternativeConfig = AlternativeConfig()
    max_sharing_meshes: int = 8
    """Up to this many meshes share the budgets. Further meshes increase the time instead."""
    min_score: float = 0.04
    max_overlap_fraction: float = 0.35
    """Fraction of its visible pixels that an instance may have in common with higher-ranked instances."""
    plausible_score: float = 0.3
    """Hypotheses above this score outrank all others, however large those are."""
    area_logit: float = 0.5
    """Hypotheses are ranked by their logit plus this multiple of the logarithm of their visible area."""
    max_competing_area_ratio: float = 12
    """Meshes whose areas differ by more, as a bin and its parts, do not compete for pixels."""
    max_penetration_fraction: float = 0.3
    """An instance is rejected if more of its surface is inside a higher-ranked one."""
    penetration_logit: float = 8
    """A smaller penetration that remains lowers the logit by this multiple of its fraction."""
    confident_score: float = 0.5
    """Score above which an instance's pixels are excluded from later passes."""
    min_material_examples: int = 3
    """With this many plausible instances of a mesh, its contours are also matched in a foreground of their colours."""
    material_pass_effort: float = 0.3
    min_material_probability: float = 0.5
    """A hypothesis is scored against that foreground if its pixels have this mean probability in it."""
    second_pass_effort: float = 0.5
    unsegmented_pass_effort: float = 0.5
    """Effort of the second pass if the first has no confident instance."""


DEFAULT_CONFIG = SearchConfig()
