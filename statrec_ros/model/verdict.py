"""What held-out views say about a model."""

from dataclasses import dataclass

from statrec_ros.arrays import Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import XyzRpy

MIN_FOUND = 0.5  # of the views; a held-out one lies in a gap twice as wide as any that is left
# Of the views in other conditions, whose seam around the part can hide it or mislead:
MIN_FOUND_ELSEWHERE, MAX_WRONG_ELSEWHERE = 1 / 3, 0.15
MAX_ASYMMETRY = 1.0  # `SymmetryTest`'s unit is the most that light makes


@dataclass(frozen=True)
class Outcome:
    """A detection on the part, against the truth."""

    near: bool  # whether it is the true pose, however roughly
    safe: bool  # whether a gripper would get the part by it
    pickable: bool
    miss: XyzRpy  # the found object frame in the true one, so it holds for any reported frame
    chi2: tuple[float, float]  # squared Mahalanobis distances of position and orientation
    sigma: float = 0.0  # m; the root of the trace of the position's covariance


@dataclass(frozen=True)
class Trial:
    """A search of one view in which the part's pose is known."""

    view: str
    direction: tuple[float, float, float]
    outcome: Outcome | None = None  # None if nothing was detected on the part

    @property
    def found(self) -> bool:
        """Whether the true pose was found, at least roughly."""
        return bool(self.outcome and self.outcome.near)

    @property
    def pickable(self) -> bool:
        """Whether a pose was called pickable, and rightly."""
        return bool(self.outcome and self.outcome.safe and self.outcome.pickable)

    @property
    def wrong(self) -> bool:
        """Whether a pose was called pickable by which a gripper would miss."""
        return bool(self.outcome and not self.outcome.safe and self.outcome.pickable)


@dataclass(frozen=True, eq=False)
class Example:
    """The part cut out of a trial's view: for people to look at, and for later models to try."""

    trial: Trial
    jpeg: Image  # (N,) the file's bytes
    camera: Camera
    camera_from_object: XyzRpy


@dataclass(frozen=True)
class Confusion:
    """How many views of the part `shown` the model of `taken_for` accepts."""

    shown: str
    taken_for: str
    views: int
    alone: int  # detections while it is the only model
    doubtful: int  # with both models loaded: views in which neither class is sure
    mistaken: int  # and views in which the wrong class is


@dataclass(frozen=True, eq=False)
class Verdict:
    """The trials of a model that was trained without their views.

    If the other views gave no model, `not_held_out` says why, and the trials are of taught views.
    `elsewhere` are trials of the same views in other light and on other tables.
    """

    trials: tuple[Trial, ...]
    examples: tuple[Example, ...] = ()
    compared_with: tuple[str, ...] = ()  # the other classes
    confusions: tuple[Confusion, ...] = ()
    not_held_out: str = ""
    asymmetry: float = 0.0  # how plainly the views contradict the declared symmetry
    elsewhere: tuple[Trial, ...] = ()

    @property
    def wrong(self) -> int:
        """In how many trials a wrong pose was pickable."""
        return sum(trial.wrong for trial in self.trials)

    @property
    def finds_few(self) -> bool:
        """Whether the part was missed too often."""
        return sum(trial.found for trial in self.trials) < MIN_FOUND * len(self.trials)

    @property
    def finds_few_elsewhere(self) -> bool:
        """Whether the part was missed too often in other light and on other tables."""
        return sum(t.found for t in self.elsewhere) < MIN_FOUND_ELSEWHERE * len(self.elsewhere)

    @property
    def errs_elsewhere(self) -> bool:
        """Whether a wrong pose was pickable too often in other light and on other tables."""
        return sum(t.wrong for t in self.elsewhere) > MAX_WRONG_ELSEWHERE * len(self.elsewhere)

    @property
    def faults(self) -> str:
        """Why the model cannot be trusted. Empty if it can."""
        count, faults = len(self.trials), []
        kind = "taught" if self.not_held_out else "held-out"
        if self.wrong:
            faults.append(
                f"it called a wrong pose pickable in {self.wrong} of {count} {kind} views"
            )
        if self.finds_few:
            found = sum(trial.found for trial in self.trials)
            faults.append(f"it found the part in only {found} of {count} {kind} views")
        if not faults and (self.finds_few_elsewhere or self.errs_elsewhere):
            found, wrong = (sum(getattr(t, k) for t in self.elsewhere) for k in ("found", "wrong"))
            faults.append(
                f"in other light and on other tables it found the part in {found} of "
                f"{len(self.elsewhere)} views, and called a wrong pose pickable in {wrong}"
            )
        if self.asymmetry >= MAX_ASYMMETRY:
            faults.append("the part lacks the symmetry that was given, so poses would be rotated")
        return ", and ".join(faults)

    @property
    def passed(self) -> bool:
        """Whether a localizer may switch to the model."""
        return not self.faults
