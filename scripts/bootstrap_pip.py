"""Give a virtual environment of ansible-test's the pip that it asks for, from the package index that pip is set to use.

ansible-test otherwise downloads a script for this from its own server, which many build machines cannot reach.
"""

import subprocess
import sys

packages = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
for command in (["ensurepip"], ["pip", "install", "--quiet", *packages]):
    subprocess.run([sys.executable, "-m", *command], check=True, timeout=600)
