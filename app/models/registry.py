"""Find and load a model by its name or path."""

import itertools
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.prediction import Prediction
from scanmend.app.io.sam_weights import find_sam
from scanmend.app.io.sidecars import get_natural_sort_key
from scanmend.app.models.external import plugins
from scanmend.app.models.external.python_objects import PythonPredictor, wrap_object
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import CARD_FILENAME, WEIGHTS_FILENAME, ModelCard, read_card
from scanmend.app.models.network_model import read_model
from scanmend.app.project.project import Project, Sample
from scanmend.app.tasks.base import Method, predict_directly
from scanmend.app.tasks.parts.task import COLOUR_MODEL_NAME
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import list_tasks
from scanmend.app.utils.parallel import try_read
from scanmend.resources import MODELS

type ModelRevision = tuple[str | int, ...]


def load_model(
    name: str | Path | PythonPredictor | None = None,
    task: str | None = None,
    project: Project | None = None,
    *,
    cad: str | Path | None = None,
    cad_unit: str | None = None,
) -> Model:
    """Load a bundled model, a baseline, a model that was trained in `project`, a model directory or an external model.

    An external model is an ONNX file, `python:NAME` for a plugin, a directory of predictions for `project`, or an
    object that has `predict`. If `task` is given, a model for another task is rejected. `cad` is a mesh file or a
    directory of meshes, and overrides those of `project`. `cad_unit` is as for `--cad-unit`. The workcell, the meshes
    and the part model are looked up for each prediction. Without `name`, the current model for `task` is loaded.
    """
    if name is None:
        if task is None:
            raise ScanmendError('load_model needs a model\'s name, or a task as in task="parts".')
        name = get_current_model_name(project, task)
    cad_path = None if cad is None else Path(cad).absolute()
    if project is not None and project.empty is not None:
        project.load_reference()  # an unreadable reference is reported once, not for each scan
    if not isinstance(name, str | Path):
        model = _wrap_predictor(name, task)
        project, cad_path = model.project if project is None else project, cad_path or model.cad_path
    elif isinstance(name, str) and name in (methods := _list_methods()):
        card, method = methods[name]
        _check_task(name, card, task)
        if method.validate_options:
            method.validate_options(PredictionOptions(cad_path=cad_path or _find_any_cad_path(project)))
        model = Model(
            name, name, card, method.predict, predict_cloud=predict_directly if method.accepts_clouds else None
        )
        if method.uses_part_model:
            _find_part_model(project)  # a missing model is reported once, not for each scan
            model = replace(model, load_part_model=partial(load_part_model, project))
        if method.refines_part_model:
            part_card = load_part_model(project).card
            card = replace(card, threshold=part_card.threshold, classes=part_card.classes)
            model = replace(model, card=card, refines_part_model=True)
    elif external_model := _load_external_model(name, task, project):
        model = external_model
        _check_task(name, model.card, task)
    else:
        directory = _find_model_directory(name, project)
        _check_task(name, read_card(directory), task)
        model = read_model(directory)
    return replace(model, project=project, cad_path=cad_path, cad_unit=cad_unit or model.cad_unit)


def select_model(project: Project, task: str, name: str | None, *, is_for_cluster: bool = False) -> Model:
    """Load the model `name` for `task`, or the project's current model if `name` is empty.

    With `is_for_cluster` the default is the bundled model, because a worker that lacks SAM would download it.
    """
    if is_for_cluster:
        name = name or _get_selected_model_name(project, task) or task
    return load_model(name or None, task, project)


@cache
def load_default_model(task: str) -> Model:
    """Load the default model of `task`, once per process."""
    return load_model(task, task)


def load_part_model(project: Project | None) -> Model:
    """Load the part model that pose estimation, click segmentation, propagation and `parts-colour` build on.

    The result is the same object until the project's choice or the model's files change. It applies no workcell.
    """
    source = _find_part_model(project)
    return _load_part_model_revision(source, _read_file_revision(source, None))


def list_models(project: Project | None = None) -> dict[str, ModelCard]:
    """Return the cards of the bundled models, the models of `project`, the baselines and the plugins, by name."""
    project_cards = {} if project is None else read_cards(get_models_directory(project))
    method_cards = {name: card for name, (card, _) in _list_methods().items()}
    return read_cards(MODELS) | project_cards | method_cards | plugins.list_plugin_cards()


def read_cards(parent_directory: Path) -> dict[str, ModelCard]:
    """Return the readable cards of the models in `parent_directory`, by name in natural order."""
    directories = [path.parent for path in parent_directory.glob(f"*/{CARD_FILENAME}")]
    directories.sort(key=lambda directory: get_natural_sort_key(directory.name))
    return {directory.name: card for directory in directories if (card := try_read(read_card, directory))}


def get_model_revision(name: str, project: Project | None = None) -> ModelRevision | None:
    """Return a value that changes with the files of the model `name`, and with the part model if it uses one.

    Return None if the model has no files.
    """
    methods = _list_methods()
    if name in methods and methods[name][1].uses_part_model:
        source = try_read(_find_part_model, project)
        return None if source is None else (str(source), *(_read_file_revision(source, None) or ()))
    return _read_file_revision(name, project)


def get_current_model_name(project: Project | None, task: str) -> str:
    """Return the model that `project` has selected for `task`, or else the default.

    The default is the bundled model, or for parts `parts-colour` if SAM is installed. It never causes a download.
    """
    if project is not None and (name := _get_selected_model_name(project, task)):
        return name
    sam_directory = try_read(lambda _: find_sam(), None) if task == PARTS.name else None
    return COLOUR_MODEL_NAME if sam_directory else task


def _get_selected_model_name(project: Project, task: str) -> str | None:
    """Return the model that `project` has selected for `task`, or that all nested projects have."""
    nested_names = set()
    for store, settings in list(project.all_settings.items())[1:]:
        name = settings.models.get(task)
        nested_names.add(str(store / "models" / name) if name and (store / "models" / name).exists() else name)
    name = project.settings.models.get(task, nested_names.pop() if len(nested_names) == 1 else None)
    return None if name and name.startswith(plugins.PLUGIN_PREFIX) else name  # opening a project never runs code


def set_current_model(project: Project, task: str, name: str) -> None:
    """Make `name` the model of `project` for `task`, and save the settings."""
    project.settings.models[task] = name
    project.save_settings()


def get_models_directory(project: Project) -> Path:
    """Return the directory of the models that were trained in `project`."""
    return project.store / "models"


def get_next_model_directory(project: Project, task: str) -> Path:
    """Return the output directory of the next training run, which is that of the last run if it was interrupted."""
    directories = (get_models_directory(project) / f"{task}-{index}" for index in itertools.count(1))
    directory = next(directory for directory in directories if not (directory / CARD_FILENAME).exists())
    project.check_output_directory(directory)
    return directory


def _list_methods() -> dict[str, tuple[ModelCard, Method[Sample, Prediction]]]:
    return {
        name: (ModelCard(task.name, method.threshold, method.description, inputs=method.inputs), method)
        for task in list_tasks()
        for name, method in task.methods.items()
    }


def _check_task(name: str | Path, card: ModelCard, task: str | None) -> None:
    if task is not None and card.task != task:
        raise ScanmendError(f"The model {name} finds {card.task}, not {task}.")


def _wrap_predictor(predictor: PythonPredictor, task: str | None) -> Model:
    if isinstance(predictor, Model):
        _check_task(predictor.name, predictor.card, task)
        return predictor
    name, task = type(predictor).__name__, task or getattr(predictor, "task", None)
    if task is None:
        raise ScanmendError(f'The model {name} needs a task. Give it as in task="parts".')
    return wrap_object(predictor, task, name, plugins.PLUGIN_PREFIX + name, f"The Python object {name}")


def _is_onnx_file(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".onnx"


def _is_prediction_source(name: str | Path, project: Project | None) -> bool:
    """Return whether `name` is an existing path that is neither a model directory nor an ONNX file."""
    directory = try_read(partial(_find_model_directory, project=project), name)
    return (
        not (directory or _is_onnx_file(name)) and Path(name).exists() and not (Path(name) / WEIGHTS_FILENAME).exists()
    )


def _load_external_model(name: str | Path, task: str | None, project: Project | None) -> Model | None:
    if str(name).startswith(plugins.PLUGIN_PREFIX):
        return plugins.load_plugin(str(name))
    if _is_onnx_file(name):
        from scanmend.app.models.external.onnx_files import load_onnx

        return load_onnx(Path(name))
    if task is None or project is None or not _is_prediction_source(name, project):
        return None
    from scanmend.app.models.external.prediction_files import load_predictions

    return load_predictions(Path(name).absolute(), task, project)


def _find_model_directory(name: str | Path, project: Project | None) -> Path:
    search_directories = [MODELS, *([get_models_directory(project)] if project is not None else [])]
    is_bare_name = isinstance(name, str) and Path(name).name == name  # "./parts" and "parts/" are paths
    candidates = [directory / name for directory in search_directories if is_bare_name]
    for directory in (*candidates, Path(name)):
        if (directory / CARD_FILENAME).exists():
            return directory.absolute()
    raise ScanmendError(
        f"There is no model {name}. Give a directory with {CARD_FILENAME}, or one of {', '.join(list_models(project))}."
    )


def _find_any_cad_path(project: Project | None) -> Path | None:
    """Return the CAD path of the opened directory, or else that of the first scan that has one."""
    if project is None or project.cad:
        return project.cad if project is not None else None
    items_by_directory = {item.name.rpartition("/")[0]: item for item in project.items}
    return next(filter(None, (project.get_cad_path(item.path) for item in items_by_directory.values())), None)


def _find_part_model(project: Project | None) -> str | Path:
    """Return the baseline name or absolute path of the current part model of `project`.

    A model that itself builds on a part model cannot serve, nor can stored predictions, which cover neither new scans
    nor rectified ones. The project's latest validated part model, or else the bundled one, is then used.
    """
    if project is None:
        return MODELS / PARTS.name
    name, methods = _get_selected_model_name(project, PARTS.name) or PARTS.name, _list_methods()
    if name in methods and not methods[name][1].uses_part_model:
        return name
    if name not in methods and not _is_prediction_source(name, project):
        return Path(name).absolute() if _is_onnx_file(name) else _find_model_directory(name, project)
    from scanmend.app.models.promotion import get_rejection_reason

    directory = get_models_directory(project)
    validated_directories = [
        directory / model_name
        for model_name, card in read_cards(directory).items()
        if card.task == PARTS.name and get_rejection_reason(card) is None
    ]
    return validated_directories[-1] if validated_directories else MODELS / PARTS.name


@lru_cache(maxsize=2)
def _load_part_model_revision(source: str | Path, _revision: ModelRevision | None) -> Model:
    return load_model(source, PARTS.name)


def _read_file_revision(name: str | Path, project: Project | None) -> ModelRevision | None:
    if name in _list_methods():
        return None
    try:
        if _is_onnx_file(name):
            paths = [Path(name)]
        else:
            paths = [_find_model_directory(name, project) / filename for filename in (CARD_FILENAME, WEIGHTS_FILENAME)]
        stats = [path.stat() for path in paths]
    except ScanmendError, OSError:
        return None
    return tuple(value for stat in stats for value in (stat.st_ino, stat.st_mtime_ns, stat.st_size))
