import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.matching import best_matches, follow
from statrec_ros.appearance.model import Options
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.search import Target, lattice_placements, lattice_search
from statrec_ros.appearance.teaching import train_flat, train_turntable
from statrec_ros.errors import InputError
from statrec_ros.tasks import run_serially, thread_pool


def degrees_between(first, second):
    return abs(np.angle(np.exp(1j * (first - second)), deg=True))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    pixel=st.tuples(st.floats(60, 140), st.floats(60, 100)),
    angle=st.floats(-np.pi, np.pi),
    scale=st.floats(0.8, 1.3),
    gain=st.floats(0.7, 1.2),
)
def test_a_flat_part_is_found_at_any_pose(pictures, flat_model, pixel, angle, scale, gain):
    image = pictures.paste(pictures.texture(5), pictures.part(1), pixel, angle, scale, gain)
    (match,) = best_matches([flat_model], Observation(image))
    assert match.present
    assert match.pixel == pytest.approx(pixel, abs=0.4)
    assert degrees_between(match.angle, angle) < 0.6
    assert match.scale == pytest.approx(scale, rel=0.015)


def test_a_partly_hidden_part_is_found(pictures, flat_model):
    image = pictures.paste(pictures.texture(5), pictures.part(1), (100, 80))
    image[:72] = pictures.texture(6)[:72]
    (match,) = best_matches([flat_model], Observation(image))
    assert match.present and match.pixel == pytest.approx((100, 80), abs=0.5)


def test_nothing_is_present_in_clutter_a_blank_a_tiny_image_or_a_lookalike(pictures, flat_model):
    lookalike = pictures.paste(pictures.texture(5), pictures.part(2), (100, 80))
    for image in (
        pictures.texture(7),
        np.zeros((99, 77), np.uint8),
        pictures.texture(7)[:8, :9],
        lookalike,
    ):
        assert not best_matches([flat_model], Observation(image))[0].present


def test_classes_and_instances_do_not_depend_on_the_threads(pictures, flat_model):
    models, image = [flat_model, train_flat([pictures.part(2)])], pictures.texture(5, (130, 300))
    for seed, x in ((1, 50), (2, 150), (1, 250)):
        image = pictures.paste(image, pictures.part(seed), (x, 65), x)
    serial = best_matches(models, Observation(image), 5)
    with thread_pool(2) as run_all:
        threaded = best_matches(models, Observation(image), 5, run_all=run_all)
    assert sorted((round(m.pixel[0]), m.index) for m in serial if m.present) == [
        (50, 0),
        (150, 1),
        (250, 0),
    ]
    assert [m.pixel for m in serial] == [m.pixel for m in threaded]


def test_the_local_search_follows_a_part_and_notices_its_loss(pictures, flat_model):
    frames = [
        pictures.paste(pictures.texture(5), pictures.part(1), (60 + 9 * n, 80), 0.1 * n)
        for n in range(5)
    ]
    (match,) = best_matches([flat_model], Observation(frames[0]))
    for frame in frames[1:]:
        match = follow(flat_model, Observation(frame), match)
    assert match.present and match.pixel == pytest.approx((96, 80), abs=0.4)
    assert not follow(flat_model, Observation(pictures.texture(5)), match).present


def test_the_filters_find_the_best_pose_of_direct_evaluation(pictures, flat_model):
    image = pictures.paste(pictures.texture(5, (100, 100)), pictures.part(1), (52, 47), 2.0)
    likelihood, grid = Likelihood(flat_model, Observation(image)), flat_model.grids[0]
    height, width, _ = likelihood.observation.at(grid.spacing, False).values.shape
    lattice = np.argwhere(np.ones((width, height, len(filter_bank(flat_model, False).angles))))
    direct = likelihood(grid, lattice_placements(likelihood, 1.0, lattice[:, :2], lattice[:, 2]))
    found = lattice_search([Target(likelihood, (1.0, 1.0))], 1, run_serially)
    assert max(hypothesis.value for hypothesis in found) == pytest.approx(direct.max())


@pytest.mark.parametrize(
    "options",
    [
        Options(dependent=False, expectation=True, spacing=4.0),
        Options(multiscale=True, dependent=False, expectation=True, spacing=4.0),
        Options(mixture=False),
        Options(mixture=False, dependent=False),
    ],
)
def test_the_papers_variants_find_a_part(pictures, options):
    image = pictures.paste(np.full((120, 140), 20), pictures.part(1), (70, 60), 1.0)
    model = train_flat([pictures.part(1)], options)
    (match,) = best_matches([model], Observation(image), scale_range=(1.0, 1.0))
    assert match.pixel == pytest.approx((70, 60), abs=0.6) and degrees_between(match.angle, 1.0) < 1


def test_flat_images_are_aligned_to_the_first(pictures):
    part, black = pictures.part(1), np.zeros((160, 200))
    model = train_flat(
        [part] + [pictures.paste(black, part, (70 + 20 * n, 80), n) for n in (1, 2, 3)]
    )
    (match,) = best_matches([model], Observation(part))
    assert (
        match.pixel == pytest.approx((44.5, 44.5), abs=0.4)
        and degrees_between(match.angle, 0) < 0.6
    )


def test_a_turn_between_the_taught_ones_is_found(pictures):
    label = pictures.texture(3, (60, 200), 3.0)

    def cylinder(turn):
        x, y = np.meshgrid(np.linspace(-1, 1, 60), np.arange(60.0))
        around = (np.arcsin(x) + turn) * 200 / (2 * np.pi) % 200
        at = np.dstack([around, y]).astype(np.float32)
        return np.pad(cv2.remap(label, at, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP), 15)

    model = train_turntable([cylinder(turn) for turn in np.arange(24) * np.pi / 12])
    for turn in np.radians([97.0, 353.0]):
        image = pictures.paste(pictures.texture(5), cylinder(turn), (90, 75), -0.7)
        (match,) = best_matches([model], Observation(image))
        assert match.present and match.pixel == pytest.approx((90, 75), abs=1)
        assert degrees_between(match.turn, turn) < 2 and degrees_between(match.angle, -0.7) < 1


def test_bad_input_is_refused(pictures, flat_model):
    part = pictures.part(1)
    for cause, call in {
        "0 teaching images": lambda: train_flat([]),
        "blank": lambda: train_flat([0 * part]),
        "covers only": lambda: train_flat([part[50:56, 30:36]]),
        "does not show the part": lambda: train_flat([part, pictures.texture(9)]),
        "3 teaching images": lambda: train_turntable([part] * 3),
        "differ in size": lambda: train_turntable([part] * 8 + [part[1:]]),
        "shape": lambda: Observation(part[:4]),
        "nothing to search": lambda: best_matches([], Observation(part)),
        "scales run": lambda: best_matches([flat_model], Observation(part), 1, (2.0, 1.0)),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
