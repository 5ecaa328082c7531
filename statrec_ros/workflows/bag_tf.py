"""Which of a bag's TF topics are those of a camera's robot.

Robots that share frame names publish under namespaces of their own. A node hears one pair of
topics, and so must a bag's camera: merged, one robot's transforms would replace the other's.
"""

from collections.abc import Sequence

from statrec_ros.errors import InputError
from statrec_ros.io.bags import TF_TYPE, Bag


def tf_pairs(bag: Bag) -> dict[str, list[str]]:
    """Return the bag's TF topics, each with its static twin, by the name of the moving one."""
    pairs: dict[str, list[str]] = {}
    for topic in bag.topics(TF_TYPE):
        pairs.setdefault(_pair_of(topic), []).append(topic)
    return pairs


def find_tf_topics(
    bag: Bag, image_topic: str, target_frame: str, wanted: Sequence[str] = ()
) -> list[str]:
    """Return the topics that `wanted` names, with their static twins, or else the camera's pair.

    That is the one nearest to the camera's namespace, up to /tf, that knows the target frame.
    Another namespace's is taken only if nothing else can be meant.
    """
    pairs = tf_pairs(bag)
    if any(wanted):
        return sorted({topic for name in wanted for topic in _named(bag, pairs, name)})
    if len(pairs) < 2:
        return bag.topics(TF_TYPE)
    frames, optical = _frames(bag), bag.first(image_topic).header.frame_id.lstrip("/")
    with_camera = [name for name in pairs if optical in frames[name]]
    with_target = [name for name in pairs if target_frame.lstrip("/") in frames[name]]
    own = [name for name in pairs if _is_above(name, image_topic)]
    if known := [name for name in own if name in (with_target or with_camera or own)]:
        return pairs[max(known, key=len)]
    if len(with_camera) == 1 and with_target in ([], with_camera):
        return pairs[with_camera[0]]
    raise InputError(
        f"{bag.path} has TF on {', '.join(bag.topics(TF_TYPE))}, "
        f"and it is unclear which is that of the camera on {image_topic}",
        "Name one robot's topics with --tf-topic.",
    )


def describe_tf_choice(bag: Bag, topics: Sequence[str]) -> str:
    """Return a sentence on the TF topics that these leave out, or "" if there are none."""
    others = [topic for topic in bag.topics(TF_TYPE) if topic not in topics]
    if not (topics and others):
        return ""
    return f"Taking TF from {' and '.join(topics)}, not {' or '.join(others)}. --tf-topic chooses."


def _pair_of(topic: str) -> str:
    return topic.removesuffix("_static")


def _is_above(pair: str, image_topic: str) -> bool:
    return pair.endswith("/tf") and image_topic.startswith(pair.removesuffix("tf"))


def _named(bag: Bag, pairs: dict[str, list[str]], name: str) -> list[str]:
    topic, present = f"/{name.lstrip('/')}", bag.topics(TF_TYPE)
    if topic not in pairs and topic not in present:
        raise InputError(
            f"{bag.path} has no TF on {topic}",
            f"Choose among {', '.join(present)} with --tf-topic."
            if present
            else "Record /tf and /tf_static.",
        )
    return pairs.get(topic, [topic])


def _frames(bag: Bag) -> dict[str, set[str]]:
    frames: dict[str, set[str]] = {name: set() for name in tf_pairs(bag)}
    for record in bag.records(bag.topics(TF_TYPE)):
        for link in bag.message(record).transforms:
            ends = link.header.frame_id, link.child_frame_id
            frames[_pair_of(record.topic)].update(end.lstrip("/") for end in ends)
    return frames
