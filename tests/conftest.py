import os

import pytest

os.environ |= {
    "CUDA_VISIBLE_DEVICES": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
for name in [name for name in os.environ if name.startswith("MOCO_")]:
    del os.environ[name]

pytest.register_assert_rewrite("tests.harness")
