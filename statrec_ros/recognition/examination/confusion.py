"""Whether one part's model accepts another part."""

from collections.abc import Iterator, Sequence

from statrec_ros.geometry.frames import View
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.examination.scoring import frame_of, is_on_part
from statrec_ros.recognition.examination.verdict import Confusion
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings

UNTRACKED = LocalizerSettings(tracking=False)


def confusion_of(views: Sequence[View], shown: ObjectModel, other: ObjectModel) -> Confusion | None:
    """What `other` makes of views of the part `shown`. None if it accepts none of them."""
    claims = _best_on_part(views, shown, [other])
    claimed = [view for view, found in zip(views, claims, strict=True) if found]
    if not claimed:
        return None
    decisions = _best_on_part(claimed, shown, [shown, other])
    names = shown.part.name, other.part.name
    doubtful = mistaken = 0
    for found in filter(None, decisions):
        sure = found.score >= UNTRACKED.min_score
        doubtful += not sure and names[1] in [found.label, *(r.label for r in found.rivals)]
        mistaken += sure and found.label == names[1]
    return Confusion(*names, len(views), len(claimed), doubtful, mistaken)


def _best_on_part(
    views: Sequence[View], shown: ObjectModel, models: Sequence[ObjectModel]
) -> Iterator[Detection | None]:
    localizer = Localizer(models, UNTRACKED)
    parts = {model.part.name: model.part for model in models}
    for view in views:
        found = localizer.localize(frame_of(view))
        yield next((f for f in found if is_on_part(f, parts[f.label], view, shown.part)), None)
