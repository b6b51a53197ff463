import json
import zipfile

import numpy as np
import pytest
import trimesh
from fuzzing import count_rejected_mutations
from PIL import Image

from scanmend import ScanmendError
from scanmend.app.io.meshes import step
from scanmend.app.io.meshes.triangles import list_geometry_files, load_mesh, read_mesh

BOX = trimesh.creation.box(bounds=[(0, 0, 0), (3, 2, 1)])


def compute_bounds_metres(mesh):
    return np.stack([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)]) * mesh.metres_per_unit


def write_3mf(path, build, unit='unit="inch"', components='<component objectid="1" p:path="/3D/Box.model"/>'):
    """Write a package whose object 2 refers to a red `BOX` in a second model part, which also has a support."""
    namespaces = (
        'xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" '
        'xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06"'
    )
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in BOX.vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in BOX.faces)
    mesh = f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>"
    link = '<Relationship Target="/3D/main.model" Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        archive.writestr(
            "3D/box.model",
            f'<model {namespaces}><resources><basematerials id="7"><base displaycolor="#C80A14FF"/></basematerials>'
            f'<object id="1" pid="7" pindex="0">{mesh}</object></resources></model>',
        )
        archive.writestr(
            "3D/main.model",
            f'<model {unit} {namespaces}><resources><object id="1" type="support">{mesh}</object>'
            f'<object id="2"><components>{components}</components></object></resources><build>{build}</build></model>',
        )


def encode_step_triangle(length_unit):
    """Return a STEP file with one planar face: a right triangle with legs of 3 and 2 units."""
    entities = f"""APPLICATION_CONTEXT('automotive design');PRODUCT_CONTEXT('',#1,'mechanical');PRODUCT('a','a','',(#2))
    PRODUCT_DEFINITION_FORMATION('','',#3);PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design')
    PRODUCT_DEFINITION('design','',#4,#5);PRODUCT_DEFINITION_SHAPE('','',#6);SHAPE_DEFINITION_REPRESENTATION(#7,#9)
    FACETED_BREP_SHAPE_REPRESENTATION('',(#10),#21);FACETED_BREP('',#11);CLOSED_SHELL('',(#12))
    FACE_SURFACE('',(#13),#18,.T.);FACE_OUTER_BOUND('',#14,.T.);POLY_LOOP('',(#15,#16,#17))
    CARTESIAN_POINT('',(0.,0.,0.));CARTESIAN_POINT('',(3.,0.,0.));CARTESIAN_POINT('',(0.,2.,0.))
    PLANE('',#19);AXIS2_PLACEMENT_3D('',#15,#20,$);DIRECTION('',(0.,0.,1.))
    (GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#22,#23)) REPRESENTATION_CONTEXT('',''))
    {length_unit};(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.))
    LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#25);(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))
    DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)"""
    rows = (f"#{index}={row.strip()};" for index, row in enumerate(entities.replace("\n", ";").split(";"), 1))
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return "\n".join(["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *rows, "ENDSEC;", "END-ISO-10303-21;"])


@pytest.mark.parametrize("name", ["a.stl", "a.obj", "a.ply", "a.glb"])
def test_read_mesh_handles_mutated_file(tmp_path, name):
    path = tmp_path / name
    BOX.export(path)
    assert count_rejected_mutations(path, path.read_bytes(), lambda: read_mesh(path), mutation_count=80)


@pytest.mark.parametrize("file_type", ["stl", "ply", "glb"])
def test_read_mesh_ignores_trailing_bytes_and_suffix_case(tmp_path, file_type):
    path = tmp_path / f"A.{file_type.upper()}"
    path.write_bytes(BOX.export(file_type=file_type) + b"\r\n" * 40)
    vertices, faces = read_mesh(path)
    assert np.array_equal(vertices[faces], BOX.triangles)


def test_read_mesh_rejects_truncated_stl(tmp_path):
    (tmp_path / "a.stl").write_bytes(BOX.export(file_type="stl")[:-10])
    with pytest.raises(ScanmendError, match=r"674 bytes.*12 triangles require 684"):
        read_mesh(tmp_path / "a.stl")


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_load_mesh_applies_nested_gltf_transforms(tmp_path, name):
    scene = trimesh.Scene()
    scene.graph.update("assembly", matrix=np.diag([0.01, 0.01, 0.01, 1]))
    scene.add_geometry(BOX, parent_node_name="assembly")
    scene.add_geometry(BOX, parent_node_name="assembly", transform=np.diag([-1, 1, 1, 1]))
    scene.export(tmp_path / name)
    mesh = load_mesh(tmp_path / name)
    assert np.allclose(compute_bounds_metres(mesh), [(-0.03, 0, 0), (0.03, 0.02, 0.01)])
    assert trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume == pytest.approx(12e-6)
    assert set(list_geometry_files(tmp_path / name)) == set(tmp_path.iterdir())


def test_load_mesh_rejects_draco(tmp_path):
    (tmp_path / "a.gltf").write_text(json.dumps({"extensionsRequired": ["KHR_draco_mesh_compression"]}))
    with pytest.raises(ScanmendError, match="without compression"):
        load_mesh(tmp_path / "a.gltf")


@pytest.mark.parametrize(("unit", "metres"), [('unit="inch"', 0.0254), ("", 0.001)])
def test_load_mesh_joins_3mf_build(tmp_path, unit, metres):
    build = '<item objectid="1"/><item objectid="2" transform="0 1 0 -1 0 0 0 0 1 10 0 5"/>'
    write_3mf(tmp_path / "a.3mf", build, unit)
    mesh = load_mesh(tmp_path / "a.3mf")
    assert np.allclose(compute_bounds_metres(mesh), np.array([(8, 0, 5), (10, 3, 6)]) * metres)
    assert (mesh.vertex_colours == (200, 10, 20)).all()


def test_load_mesh_rejects_cyclic_3mf(tmp_path):
    write_3mf(tmp_path / "a.3mf", '<item objectid="2"/>', components='<component objectid="2"/>')
    with pytest.raises(ScanmendError, match="cyclic"):
        load_mesh(tmp_path / "a.3mf")


def test_load_mesh_converts_step_unit(tmp_path, monkeypatch):
    path = tmp_path / "a.STP"
    path.write_text(encode_step_triangle("(CONVERSION_BASED_UNIT('INCH',#24) LENGTH_UNIT() NAMED_UNIT(#26))"))
    assert np.allclose(compute_bounds_metres(load_mesh(path)), [(0, 0, 0), (0.0762, 0.0508, 0)])
    monkeypatch.setattr(step, "find_spec", lambda name: None)
    assert len(load_mesh(path).faces) == 1  # from the cache
    path.write_text("ISO-10303-21;")
    with pytest.raises(ScanmendError, match='extra "step"'):
        load_mesh(path)


@pytest.mark.parametrize("name", ["a.obj", "a.glb"])
def test_load_mesh_samples_texture(tmp_path, name):
    texture = Image.fromarray(np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (9, 9, 9)]], np.uint8))
    visual = trimesh.visual.TextureVisuals([(0.2, 0.8), (0.8, 0.8), (0.2, 0.2)], image=texture)
    trimesh.Trimesh(np.eye(3), [(0, 1, 2)], visual=visual, process=False).export(tmp_path / name)
    assert np.array_equal(load_mesh(tmp_path / name).vertex_colours, 255 * np.eye(3))


def test_load_mesh_reads_vertex_colours_only_if_present(tmp_path):
    colours = np.arange(24, dtype=np.uint8).reshape(8, 3)
    trimesh.Trimesh(BOX.vertices, BOX.faces, vertex_colors=colours, process=False).export(tmp_path / "a.ply")
    assert np.array_equal(load_mesh(tmp_path / "a.ply").vertex_colours, colours)
    (tmp_path / "a.obj").write_bytes(b"# \xb5m\nmtllib no.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n")
    assert load_mesh(tmp_path / "a.obj").vertex_colours is None
