# asv forks every benchmark from one process, so what is imported here takes its seconds only once.
import fastoutlier.persistence  # noqa: F401
