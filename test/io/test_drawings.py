"""CAD files as programs export them."""

import numpy as np
import PIL.Image
import pytest
import trimesh

from statrec_ros import InputError, read_drawing
from statrec_ros.geometry.part import Part
from statrec_ros.io import drawings
from statrec_ros.training.drawing import Studio

SIZE = np.array([0.08, 0.04, 0.02])


def box(scale=1000.0):
    return trimesh.creation.box(scale * SIZE)


def size_of(drawing):
    return np.ptp(drawing.mesh.vertices, axis=0)


def from_above(drawing):
    studio = Studio(drawing.mesh, Part("box", tuple(SIZE)), drawing.paint)
    return studio.view(np.array([0.0, 0.0, 1.0]), "", np.random.default_rng(0)).image


@pytest.mark.parametrize(
    ("name", "kind"), [("a.STL", "stl"), ("a.stl", "stl_ascii"), ("a.obj", "obj"), ("a.ply", "ply")]
)
def test_each_format_needs_its_units(name, kind, tmp_path):
    box().export(path := tmp_path / name, kind)
    drawing = read_drawing(path, "mm")
    assert size_of(drawing) == pytest.approx(SIZE) and (drawing.name, drawing.paint) == ("a", None)
    with pytest.raises(InputError, match="Give --units"):
        read_drawing(path)


def test_a_glb_states_its_units_and_places_its_bodies(tmp_path):
    scene = trimesh.Scene(box(1))
    scene.add_geometry(box(1), transform=trimesh.transformations.translation_matrix((0, 0, 0.02)))
    scene.export(path := tmp_path / "a.glb")
    for units in (None, "mm"):
        assert size_of(read_drawing(path, units)) == pytest.approx(SIZE * (1, 1, 2))


@pytest.mark.parametrize(
    ("name", "scale", "units", "likely"),
    [("a.stl", 1000, "m", "mm"), ("a.stl", 1, "mm", "m"), ("a.glb", 1000, None, "mm")],
)
def test_an_implausible_size_names_the_likely_unit(name, scale, units, likely, tmp_path):
    box(scale).export(tmp_path / name)
    with pytest.raises(InputError, match=rf"give --units {likely}\."):
        read_drawing(tmp_path / name, units)
    assert size_of(read_drawing(tmp_path / name, likely)) == pytest.approx(SIZE)


@pytest.mark.parametrize("suffix", drawings.SUFFIXES)
@pytest.mark.parametrize("content", [b"", b"solid a\nendsolid a\n", bytes(range(256))])
def test_a_file_without_a_part_is_refused(suffix, content, tmp_path):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="Export"):
        read_drawing(path, "mm")


STEP = """ISO-10303-21;HEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;DATA;
#1=APPLICATION_CONTEXT('');#2=PRODUCT_CONTEXT('',#1,'');#3=PRODUCT('ball','ball','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3);#5=PRODUCT_DEFINITION_CONTEXT('',#1,'');
#6=PRODUCT_DEFINITION('','',#4,#5);#7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#20);
#10=MANIFOLD_SOLID_BREP('',#11);#11=CLOSED_SHELL('',(#12));#12=ADVANCED_FACE('',(#13),#16,.T.);
#13=FACE_BOUND('',#14,.T.);#14=VERTEX_LOOP('',#15);#15=VERTEX_POINT('',#19);
#16=SPHERICAL_SURFACE('',#17,{radius});#17=AXIS2_PLACEMENT_3D('',#18,$,$);
#18=CARTESIAN_POINT('',(0.,0.,0.));#19=CARTESIAN_POINT('',(0.,0.,-{radius}));
#20=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT((#21,#22))REPRESENTATION_CONTEXT('',''));
#21=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({prefix},.METRE.));
#22=(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.));
ENDSEC;END-ISO-10303-21;"""


@pytest.mark.parametrize(("radius", "prefix"), [("20.", ".MILLI."), ("2.", ".CENTI.")])
def test_a_step_file_states_its_units(radius, prefix, tmp_path):
    (tmp_path / "a.STEP").write_text(STEP.format(radius=radius, prefix=prefix))
    drawing = read_drawing(tmp_path / "a.STEP")
    assert np.linalg.norm(drawing.mesh.vertices, axis=1) == pytest.approx(0.02, rel=1e-5)
    assert len(drawing.mesh.triangles) > 500


def test_too_many_triangles_are_refused_unread(tmp_path):
    with (tmp_path / "a.stl").open("wb") as file:
        file.write(bytes(80) + (count := drawings.MAX_TRIANGLES + 1).to_bytes(4, "little"))
        file.truncate(84 + 50 * count)
    with pytest.raises(InputError, match="coarser"):
        read_drawing(tmp_path / "a.stl", "mm")


@pytest.mark.parametrize("textured", [False, True])
def test_colors_and_textures_show_where_they_lie(textured, tmp_path):
    mesh = box(1).subdivide().subdivide()
    if textured:
        image = PIL.Image.fromarray(np.uint8([[(255, 0, 0)] * 8] * 4 + [[(0, 0, 255)] * 8] * 4))
        uv = 0.98 * mesh.vertices[:, :2] / SIZE[:2] + 0.5
        mesh.visual = trimesh.visual.TextureVisuals(uv, image=image)
    else:
        mesh.visual.vertex_colors = np.where(mesh.vertices[:, 1:2] > 0, (255, 0, 0), (0, 0, 255))
    mesh.export(tmp_path / "a.glb")
    image = from_above(read_drawing(tmp_path / "a.glb"))  # y runs to the right
    assert (image[160, 120].argmax(), image[160, 200].argmax()) == (0, 2)
