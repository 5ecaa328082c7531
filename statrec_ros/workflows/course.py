"""All that a part is taught from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from statrec_ros.geometry.brief import Brief
from statrec_ros.geometry.frames import View
from statrec_ros.io.views import Lesson, ViewsFolder


@dataclass(frozen=True, eq=False)
class Course:
    """A lesson with its views, and the views of each later side by a name for it.

    The poses of a later side's views refer to any frame in which the part rested meanwhile.
    """

    lesson: Lesson
    views: list[View]
    later: dict[str, list[View]]

    @classmethod
    def of(cls, folder: ViewsFolder) -> "Course":
        """What a views folder holds."""
        lesson = folder.lesson()
        return cls(lesson, folder.views(), {s.path.name: s.views() for s in folder.later_sides()})

    def about(self, part: Brief) -> "Course":
        """The same with something else said about the part."""
        return replace(self, lesson=replace(self.lesson, part=part))

    def mapped(self, change: Callable[[View], View]) -> "Course":
        """The same with each view of each side changed."""
        later = {name: list(map(change, views)) for name, views in self.later.items()}
        return Course(self.lesson, list(map(change, self.views)), later)

    def without_depth(self) -> "Course":
        """The same with the images alone."""
        return self.mapped(lambda view: replace(view, depth=None))
