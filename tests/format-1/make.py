"""Writes networks.tar.xz: runs on made-up rows, large enough for the network calibrators.

Run it with the code of commit bbd20f6 on the path, and never with later code. Beside each run folder it
stores what that release answered.
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

from support import made_up_rows, write_atomic, write_graph

import recbole_conf

ARCHIVE = Path(__file__).absolute().with_name("networks.tar.xz")
SMALL = {"embedding_size": 4, "epochs": 20, "learning_rate": 0.05}
MODELS = {
    "UAMF": SMALL,
    "EASE": {},
    "LightGCN": SMALL,
    "CBPMF": {"embedding_size": 2, "epochs": 12},
    "UAGAT": SMALL,
    "ConfGNNRec": SMALL,
    "OrdRec": SMALL,
    "KGAT": SMALL | {"kg_embedding_size": 4, "layers": [4]},
}
COMMON = {"eval_args": {"split": {"RS": [8, 7, 5]}}, "report": False, "data_path": "/data"}


def write(name, settings):
    run = recbole_conf.run(name, "made/made.inter", config_dict=COMMON | settings | {"output_dir": name})
    assert run.result["calibration"]["kind"] == "network"
    assert run.result["calibration"].get("ratings", {"kind": "network"})["kind"] == "network"
    users = [f"u{n}" for n in range(20)] + ["nobody"]
    pairs = [(user, item) for user in users for item in ("i0", "i7", "i23", "i41", "nothing")]
    run = recbole_conf.load(name)
    run.predict(pairs).to_csv(f"{name}.predict.tsv", sep="\t", index=False)
    run.recommend(users, k=5).to_csv(f"{name}.recommend.tsv", sep="\t", index=False)
    Path(f"{name}.promise.json").write_text(json.dumps(run.promise(0.2, k=5).threshold))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(ARCHIVE, "w:xz") as archive:
        os.chdir(scratch)
        rows = made_up_rows(users=700, items=70, least=15, most=45).drop(columns="timestamp")
        write_graph(rows, write_atomic(rows, Path("made/made.inter")))
        for name, settings in MODELS.items():
            write(name, settings)
            for path in sorted(Path().glob(f"{name}*")):
                archive.add(path, filter=lambda member: member.replace(uname="", gname="", deep=False))
