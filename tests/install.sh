#!/usr/bin/env bash
# Installs a built wheel, or the requirement given (such as a git URL), outside the checkout.
# It is run first on pandas alone, and then with the `local` extra through the main job.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if (($#)); then
  package=$1
else
  root=$(dirname "$0")/..
  mkdir "$scratch/source"
  cp -r "$root"/{pipelines,pyproject.toml,README.md,LICENSE} "$scratch/source"
  uv build --quiet --wheel --out-dir "$scratch" "$scratch/source"
  package=file://$(echo "$scratch"/*.whl)
fi
uv venv --quiet --python "$(command -v python)" "$scratch/env"
mkdir "$scratch/empty"
cd "$scratch/empty"
export VIRTUAL_ENV=$scratch/env PATH=$scratch/env/bin:$PATH
unset PYTHONPATH PYTHONDONTWRITEBYTECODE MLFLOW_TRACKING_URI

uv pip install --quiet "synthlake @ $package"
python - <<'PY'
import importlib.util

import synthlake

assert not any(map(importlib.util.find_spec, ("pyspark", "mlflow")))
train, test = (synthlake.simulated_bank(4000, seed).iloc[:, :8] for seed in range(2))
model = synthlake.fit(train, epsilon=8, target="mortgage", quiet=True)
scored = synthlake.evaluate(train, test, model.sample(4000), "mortgage")
assert scored.auc > 0.65 and "Stays inside" in synthlake.html_report(scored, model)
assert synthlake.resample(train, "mortgage")["mortgage"].mean() == 0.5
train.to_csv("bank.csv", index=False)
PY
job=(synthlake synthesize --source bank.csv --output ./made --epsilon 8 --ledger ./ledger --holdout 0)
refusal=$("${job[@]}" --quiet 2>&1) && exit 1
grep -q 'with its `local` extra' <<<"$refusal"

uv pip install --quiet "synthlake[local] @ $package"
python -c "import synthlake as s; s.fit(s.simulated_bank(9000), 'privbayes', quiet=True,
    budget={'name': 'bank', 'ledger': './ledger'})"  # with no Spark session running yet
"${job[@]}" --quiet
test -f made/_delta_log/00000000000000000000.json -a -f made_model/model.json
