"""`edgecnn.doctor`."""

from ..measure.installation import Diagnosis, diagnose


def doctor() -> Diagnosis:
    """Describe the installation, and try the bundled model on each provider."""
    return diagnose()
