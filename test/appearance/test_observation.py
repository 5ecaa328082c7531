import cv2
import numpy as np
import pytest

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.matching import best_matches
from statrec_ros.appearance.observation import Observation, learn_arbitrary, learn_static
from statrec_ros.appearance.teaching import ImageBox, train_class
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import LOW_EPSILON


def crowd(room, seed):
    """Three figures of any brightness in the room, and their heads' centers."""
    rng, image = np.random.default_rng(seed), room.copy()
    heads = np.c_[[35, 100, 165], [70] * 3] + rng.integers((-14, -45), (15, 45), (3, 2))
    for x, y in heads.tolist():
        cv2.ellipse(
            image, (x, y + 22), (rng.integers(9, 13), 17), 0, 0, 360, int(rng.choice([20, 240])), -1
        )
        cv2.circle(image, (x, y), 6, int(rng.integers(10, 60)), -1)
    return image, heads


def test_the_arbitrary_background_has_its_images_moments():
    background = learn_arbitrary([np.full((40, 40), level, np.uint8) for level in (20, 250)])
    levels = np.log(np.array([20, 250]) + LOW_EPSILON)
    assert background.mean == pytest.approx([levels.mean()], rel=0.01)
    assert background.variance == pytest.approx([levels.var()], rel=0.01)


def test_a_scene_matches_until_the_camera_moves(pictures):
    room = pictures.texture(4)
    scene = learn_static([crowd(room, seed)[0] for seed in range(9)])
    assert Observation(crowd(room, 20)[0], scene).static
    assert Observation((0.85 * room).astype(np.uint8), scene).static
    for other in (np.roll(room, 5, (0, 1)), pictures.texture(5), room[1:], np.dstack([room] * 3)):
        assert not Observation(other, scene).static


def test_a_copy_of_the_part_that_belongs_to_the_scene_scores_less(pictures, flat_model):
    room = pictures.paste(pictures.texture(4), pictures.part(1), (50, 80))
    image = pictures.paste(room, pictures.part(1), (150, 80), 1.0)
    old, new = sorted(best_matches([flat_model], Observation(image), 2), key=lambda m: m.pixel)
    observation = Observation(image, learn_static([room] * 3))
    (best,) = best_matches([flat_model], observation)
    assert old.pixel == pytest.approx((50, 80), abs=1)
    assert best.pixel == pytest.approx((150, 80), abs=1) and best.log_ratio > new.log_ratio
    assert Likelihood(flat_model, observation).log_ratios(old.placement[None]) < old.log_ratio / 2


def test_a_class_is_learned_from_boxes(pictures):
    room = pictures.texture(4)
    images, heads = zip(*(crowd(room, seed) for seed in range(15)), strict=True)
    boxes = [ImageBox(n, x - 6, y - 6, 13, 13) for n, points in enumerate(heads) for x, y in points]
    model, (image, truth) = train_class(images, boxes), crowd(room, 99)
    for background, count in ((learn_static(images), 3), (None, 1)):
        matches = best_matches([model], Observation(image, background), count)
        offsets = np.array([match.pixel for match in matches])[:, None] - truth
        assert np.sum(np.linalg.norm(offsets, axis=2).min(axis=0) < 2) == count
        assert all(match.present for match in matches)
        assert not best_matches([model], Observation(room, background))[0].present


def test_bad_input_is_refused(pictures):
    room = pictures.texture(4)
    for cause, call in {
        "no background images": lambda: learn_arbitrary([]),
        "from 2 images": lambda: learn_static([room] * 2),
        "differ in size": lambda: learn_static([room, room, room[1:]]),
        "no boxes": lambda: train_class([room], []),
        "names no image": lambda: train_class([room], [ImageBox(1, 0, 0, 9, 9)]),
        "outside its image": lambda: train_class([room], [ImageBox(0, 500, 0, 9, 9)]),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
