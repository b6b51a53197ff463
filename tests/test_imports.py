import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_import_graph_has_no_cycle():
    """Imports inside functions count. Those under `TYPE_CHECKING` never run."""
    graph = grimp.build_graph("scanmend", exclude_type_checking_imports=True, cache_dir=None)
    imports_by_module = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "scanmend.app.tasks.parts.dataset" in imports_by_module["scanmend.app.tasks.parts.task"]
    TopologicalSorter(imports_by_module).prepare()  # raises CycleError with the modules of a cycle


def test_import_window_loads_no_slow_library():
    code = "import sys, scanmend.widgets.main_window.window; print(__import__.__name__, *sys.modules)"
    import_function, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert import_function == "__import__"
    assert not set(modules) & {"h5py", "numba", "onnxruntime", "pydantic", "qtpy", "scipy", "torch", "vtkmodules"}
