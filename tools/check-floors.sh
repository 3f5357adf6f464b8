#!/bin/sh
# Installs the oldest release of each dependency that pyproject.toml allows, and runs the demo and `--help` there.
set -eu
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 "$repository/tools/requirements.py" | sed 's/>=/==/' > floors.txt
python3 -m venv environment
environment/bin/pip install --quiet --no-compile --requirement floors.txt "$repository" \
    --config-settings build-dir="$scratch/build"
export RIGLOOP_CACHE="$scratch/cache"
PATH="$scratch/environment/bin:$PATH"
for command in "" $(ls "$repository/host/rigloop/cli/commands" | sed -n 's/^\([a-z]*\)\.py$/\1/p'); do
    # shellcheck disable=SC2086
    rigloop $command --help > /dev/null
done
rigloop demo demo --json > result.json 2> demo.log || { cat demo.log; exit 1; }
rigloop fit demo/excitation.csv --inputs force --outputs x --model arx -o arx.rlm --report arx.html > /dev/null
rigloop codegen arx.rlm -o arx.onnx > /dev/null
rigloop codegen arx.onnx -o arx > /dev/null
python -c "from rigloop.units import conversion; assert conversion('km', 'm').gain == 1000"
echo "The oldest dependencies work together."
