"""An Ansible callback that adds each result of aliquot's modules, as JSON, to the file that RESULTS names."""

import json
import os
from pathlib import Path

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "results_callback"

    def v2_runner_on_ok(self, result):
        if (action := result.task.action).startswith("aliquot.gpu."):
            with Path(os.environ["RESULTS"]).open("a") as file:
                print(json.dumps([action.removeprefix("aliquot.gpu."), result.result]), file=file)
