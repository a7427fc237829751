#!/bin/bash
# Install the packages that programs.py needs, in the cache, and print the Python that has them.

source "$(dirname "$0")/../scripts/lib.sh"

open_cache
echo "$(python_venv programs "$checkout/bench/programs-requirements.txt")/python"
