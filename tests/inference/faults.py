"""Stand-ins for a native reader's worst behaviour. Reader processes import this, so it stays light."""

import os
import signal
import time

from cpath_race.slides.survey import survey_slide


def survey_badly(path, *arguments):
    if path.stem == "alpha":
        os.kill(os.getpid(), signal.SIGKILL)
    if path.stem == "charlie":
        time.sleep(600)
    return survey_slide(path, *arguments)
