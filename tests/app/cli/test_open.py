from scanmend.app.cli.program import run_cli


def test_open_is_default_command(scan_directory):
    project_factories = []
    assert run_cli([str(scan_directory), "--depth-scale", "0.002"], project_factories.append) == 0
    (open_project,) = project_factories
    project = open_project()
    assert project.read(project.items[0]).metres_per_unit == 0.002


def test_open_rejects_unknown_command(cli):
    assert "prdict" in cli("prdict", status=1).err
