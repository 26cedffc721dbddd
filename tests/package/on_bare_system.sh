# Installs the wheel in /tmp and uses it, inside release/checks/old-system's Debian 11.
set -euo pipefail
cd /tmp
if type -P cc c++ gcc g++ clang ld; then echo "This system has a compiler" && exit 1; fi

export PYTHONPATH=/opt/packages:/opt/paddle
/opt/python/bin/python -m venv --without-pip venv
PATH=/tmp/venv/bin:$PATH
python -m pip install --quiet --no-index ./*.whl

python /opt/tests/package/use_release.py
loadcombine verify model.tar.gz

mkdir paddle-model && cd paddle-model
for way in stock enable; do
  python /opt/tests/package/predict.py $way 2>log | tail -n 1 >$way.txt || { cat log && exit 1; }
done
loadcombine inspect model.pdiparams
python - <<'END'
import json

stock, served = (json.load(open(f"{way}.txt")) for way in ("stock", "enable"))
assert served["outputs"] == stock["outputs"]
assert served["loads"] == len(stock["outputs"]) > 0, served
assert all("loadcombine: " in message for message in served["messages"]), served
print("serves Paddle with", *served["plugins"])
END
