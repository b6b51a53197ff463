"""The network component of the voxel task: the lifting network and the 3D-R2N2 family."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from scanmend.app.core.image_set import ImageSet
from scanmend.app.tasks.base import NetworkComponent, NetworkConfig
from scanmend.app.tasks.voxels.prediction import VoxelPrediction

if TYPE_CHECKING:
    from scanmend.inference.networks.base import Network
    from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph
    from scanmend.inference.networks.subgraphs import SubgraphRunner

R2N2_FAMILY = "3D-R2N2"
"""The value of "family" in the architecture of a 3D-R2N2 network."""


class VoxelNetworks(NetworkComponent[ImageSet, VoxelPrediction]):
    """Selects the network by the architecture's "family". Only the lifting network uses cameras."""

    inputs = "pictures, masks, optional cameras"
    default_threshold = 0.35

    def build_network(self, config: NetworkConfig) -> Network:
        from scanmend.inference.voxels.network import LiftingNetwork
        from scanmend.inference.voxels.r2n2 import R2N2

        arguments: dict[str, Any] = dict(config.architecture)
        return (R2N2 if arguments.pop("family", None) == R2N2_FAMILY else LiftingNetwork)(**arguments)

    def predict(self, network: Network, config: NetworkConfig, item: ImageSet) -> VoxelPrediction:
        return _reconstruct_voxels(network, None, config, item)

    def create_onnx_subgraph(self, network: Network) -> OnnxSubgraph:
        from scanmend.inference.voxels import onnx_export
        from scanmend.inference.voxels.network import LiftingNetwork

        if isinstance(network, LiftingNetwork):
            return onnx_export.describe_lifting_subgraph()
        return onnx_export.describe_r2n2_subgraph(cast(Any, network))

    def create_onnx_predictor(
        self, network: Network, run_exported: SubgraphRunner, config: NetworkConfig
    ) -> Callable[[ImageSet], VoxelPrediction]:
        return partial(_reconstruct_voxels, network, run_exported, config)


def _reconstruct_voxels(
    network: Network, run_subgraph: SubgraphRunner | None, config: NetworkConfig, image_set: ImageSet
) -> VoxelPrediction:
    from scanmend.app.tasks.voxels import predictor
    from scanmend.inference.voxels.network import LiftingNetwork

    predict = partial(cast(Any, network).predict, run_subgraph=run_subgraph)
    if not isinstance(network, LiftingNetwork):
        return predictor.reconstruct_without_cameras(image_set, predict, config.threshold)
    estimate_cameras = predictor.create_camera_estimator(network)
    return predictor.reconstruct_voxels(image_set, predict, estimate_cameras, config.threshold)
