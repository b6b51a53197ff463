"""The training data of the part network."""

from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.tasks.scan_examples import ScanStream, add_rehearsal_scan, create_labelled_example
from scanmend.app.tasks.training_config import TrainingConfig

TRAINING = TrainingConfig(
    create_example=create_labelled_example,
    create_simulator=ScanStream,
    add_rehearsal_item=add_rehearsal_scan,
    default_classes=(DEFAULT_CLASS,),
    architecture={"linker": True},
    image_architecture={"image": True},
)
