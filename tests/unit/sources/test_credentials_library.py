import subprocess
import sys

PROGRAM = """
import sys
import exporter.sources.live.credentials.management
loaded = [name for name in sys.modules if name.startswith("kubernetes_asyncio.")]
assert "kubernetes_asyncio.config.kube_config" in loaded
assert not [name for name in loaded if ".models" in name or ".api" in name], loaded

from kubernetes_asyncio.client import V1Pod, ApiClient
print(V1Pod.__name__, ApiClient.__name__)
"""


def test_the_classes_of_kubernetes_asyncio_are_imported_only_for_whoever_asks():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("V1Pod ApiClient\n", "")
