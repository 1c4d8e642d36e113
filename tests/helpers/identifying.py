"""The catalogue entries that the text of a log matches."""

from matrix.diagnosis.identify import look_up
from matrix.diagnosis.joblog.reading import read


def identify(log, scenarios):
    return look_up(read(log), scenarios).matches
