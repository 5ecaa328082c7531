import shutil
import weakref
from dataclasses import replace

import pytest

from statrec_ros.errors import InputError
from statrec_ros.io.archives import pack
from statrec_ros.io.models import (
    Library,
    WatchedModels,
    load_model,
    model_path,
    read_model_file,
    save_model,
)
from statrec_ros.localization.localizer import MAX_CLASSES
from statrec_ros.settings import LocalizerSettings, ServingSettings
from statrec_ros.tasks import run_serially

SETTINGS = LocalizerSettings(), ServingSettings()


@pytest.fixture
def watched(tmp_path):
    return WatchedModels(tmp_path, run_serially)


def renamed(file, name):
    model = load_model(file)
    return replace(model, part=replace(model.part, name=name))


def test_the_folder_is_followed(watched, elbow_file, tmp_path):
    assert watched.refresh(*SETTINGS) and "no models" in watched.failure.cause
    shutil.copy(elbow_file, tmp_path)
    assert watched.refresh(*SETTINGS) and watched.localizer and not watched.problems
    assert not watched.refresh(*SETTINGS) and not watched.failure
    (tmp_path / elbow_file.name).unlink()
    assert watched.refresh(*SETTINGS) and watched.localizer is None


def test_a_bad_file_does_not_stop_the_others(watched, elbow_file, tmp_path):
    shutil.copy(elbow_file, tmp_path)
    shutil.copy(elbow_file, tmp_path / "twin.statrec")
    (tmp_path / "cut.statrec").write_bytes(elbow_file.read_bytes()[:1000])
    watched.refresh(*SETTINGS)
    cut, twin = watched.library.refused
    assert "cut.statrec" in cut.cause and "both 'elbow'" in twin.cause
    assert list(watched.library.parts) == ["elbow"] and watched.localizer and not watched.failure


def test_a_refused_localizer_is_a_failure_until_that_is_mended(
    watched, elbow_file, tmp_path, monkeypatch
):
    shutil.copy(elbow_file, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("statrec_ros.localization.localizer.MAX_CLASSES", 0)
        for _ in range(2):
            watched.refresh(LocalizerSettings(depth="only"), ServingSettings())
            assert "There are 1 models" in watched.failure.cause
    assert watched.refresh(*SETTINGS) and watched.localizer and not watched.failure


def test_saving_again_keeps_the_previous_model_out_of_service(watched, elbow_file, tmp_path):
    path = model_path(tmp_path, "../6 é")
    for view_count in (7, 8):
        save_model(replace(renamed(elbow_file, "../6 é"), view_count=view_count), path)
    watched.refresh(*SETTINGS)
    assert list(watched.library.parts) == ["../6 é"]
    (previous,) = tmp_path.glob("*.previous")
    assert (load_model(previous).view_count, watched.library.models[0].view_count) == (7, 8)


def test_saving_replaces_nothing_but_a_model_of_the_same_class(elbow_file, tmp_path):
    for content in (b"my notes", elbow_file.read_bytes()):
        (path := tmp_path / "a.statrec").write_bytes(content)
        with pytest.raises(InputError, match="would be overwritten"):
            save_model(renamed(elbow_file, "other"), path)
        assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == content


def test_too_many_classes_are_refused_unread(tmp_path):
    (refusal,) = Library.load([tmp_path / f"{n}" for n in range(MAX_CLASSES + 1)]).refused
    assert "up to 100" in refusal.remedy


def test_a_subset_of_the_classes(watched, elbow_file, tmp_path):
    for name in "abc":
        save_model(renamed(elbow_file, name), model_path(tmp_path, name))
    watched.refresh(LocalizerSettings(), ServingSettings(classes=("b", "d")))
    assert list(watched.library.files) == ["b"] and "no model of d" in watched.problems[0].cause


def test_a_refused_file_does_not_keep_the_other_models_in_memory(tmp_path, elbow_file):
    (damaged := tmp_path / "damaged.statrec").write_text("no model")
    library = Library.load([elbow_file, damaged])
    model, refused = weakref.ref(library.models[0]), library.refused
    del library
    assert refused and model() is None


def digest_served(watched, force=False):
    watched.refresh(*SETTINGS, force=force)
    return [file.digest for file in watched.library.files.values()]


def test_a_failed_model_is_saved_and_the_last_good_one_served(watched, elbow_file, failed_elbow):
    path = shutil.copy(elbow_file, watched.folder / "elbow.statrec")
    good = digest_served(watched)
    for _ in range(3):
        save_model(failed_elbow, path)
        assert not load_model(path).verdict.passed
        restarted = WatchedModels(watched.folder, run_serially)
        assert digest_served(watched) == digest_served(watched, force=True) == good
        assert digest_served(restarted) == good
        for (problem,) in (watched.problems, restarted.problems):
            assert "found the part in only 0 of 1" in problem.cause and good[0] in problem.cause
    save_model(replace(load_model(elbow_file), view_count=99), path)
    assert digest_served(watched) == [read_model_file(path).digest] != good and not watched.problems


def test_a_failed_file_that_is_copied_in_does_not_replace_the_served_model(
    watched, elbow_file, failed_elbow, tmp_path
):
    path = shutil.copy(elbow_file, tmp_path / "elbow.statrec")
    good = digest_served(watched)
    path.write_bytes(pack(failed_elbow))
    assert digest_served(watched) == good


def test_a_failed_model_with_no_good_one_serves_only_commands(watched, failed_elbow, tmp_path):
    for _ in range(2):
        save_model(failed_elbow, path := tmp_path / "elbow.statrec")
    assert not digest_served(watched) and "no earlier good one" in watched.problems[0].cause
    library = Library.load([path])
    assert library.models and not library.refused and "used here" in library.warnings[0].cause
