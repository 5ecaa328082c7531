"""Statistical learning, localization and identification of parts for robot cells."""

__version__ = "0.1.0"
