"""Adapt the verification of each mesh to the colours and shading of its first instances in the scan."""

from collections.abc import Sequence

from scanmend.inference.poses.appearance import penalise_lookalikes
from scanmend.inference.poses.config import SearchConfig
from scanmend.inference.poses.occupancy import Hypothesis
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.verification import PoseVerifier


class MaterialVerifiers:
    """A specialised copy of `verifier` for each of `templates` that has enough instances to learn from."""

    def __init__(self, templates: Sequence[Template], verifier: PoseVerifier, config: SearchConfig) -> None:
        self._templates = templates
        self._verifier = verifier
        self._config = config
        self.by_mesh_index: dict[int, PoseVerifier] = {}

    def learn_materials(self, instances: Sequence[Hypothesis]) -> None:
        """Learn from the plausible `instances` of each mesh that look alike. That needs an image."""
        image = self._verifier.scene.image
        for mesh_index, template in enumerate(self._templates if image.size else ()):
            copies = penalise_lookalikes(
                [instance for instance in instances if instance.mesh_index == mesh_index], image
            )
            examples = [instance for instance in copies if instance.score > self._config.plausible_score]
            if len(examples) >= self._config.min_material_examples:
                self.by_mesh_index[mesh_index] = self._verifier.learn_material(template, examples)

    def select_verifier(self, hypothesis: Hypothesis) -> PoseVerifier:
        """Return the verifier of the mesh's material, or the general one if `hypothesis` has other colours."""
        if verifier := self.by_mesh_index.get(hypothesis.mesh_index):
            probability = verifier.get_maps(self._templates[hypothesis.mesh_index]).probability
            if probability.ravel()[hypothesis.visible_pixels].mean() > self._config.min_material_probability:
                return verifier
        return self._verifier
